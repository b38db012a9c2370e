package setup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/peerhub"
	"github.com/wgjoin/wgjoin/internal/hub/state"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	// joinKeysFile has the keys with which this machine asks, from before a hub sees them until it has arrived.
	joinKeysFile = host.HubState + "/join-keys.json"
	// tokenFile is beside k3s's config, and so in its backups.
	tokenFile = "/etc/rancher/k3s/wgjoin-token" //nolint:gosec // It is a path.
)

// Invitation is what `hub invite --server` has printed.
type Invitation struct {
	Hubs         []string
	Fingerprints []protocol.Fingerprint
	Invite       protocol.Invite
}

// Join makes this machine one more server and hub of a cluster. After any failure it can be run again.
func Join(ctx context.Context, o Options, invitation Invitation, given settings.Layer) (report.HubSetup, error) {
	return exclusively(o, "hub join", func(o Options) (result report.HubSetup, err error) {
		j := &joining{setup: &setup{Options: o, several: true}, invitation: invitation, given: maps.Clone(given)}
		j.server, err = surveyServer(o.Root)
		if err != nil {
			return result, err
		}
		if o.Root.Has(host.HubConfig) {
			result, err = j.resume(ctx)
		} else {
			result, err = j.begin(ctx)
		}
		if err != nil || o.DryRun {
			return result, j.explain(err)
		}
		if !o.NoStart {
			if err := j.awaitArrival(ctx); err != nil {
				return result, err
			}
		}
		result.Next = append(result.Next, j.parting(ctx)...)
		return result, disk.Remove(o.Root.At(joinKeysFile))
	})
}

type joining struct {
	*setup
	invitation Invitation
	given      settings.Layer
	// admitted says that the cluster has a record of this server.
	admitted bool
}

// resume is for a machine that has all that the cluster hands over. What is left is what `hub init` does.
func (j *joining) resume(ctx context.Context) (none report.HubSetup, _ error) {
	identity, found, err := config.ReadIdentity(j.Root)
	if err != nil {
		return none, err
	}
	if !found || !slices.ContainsFunc(j.invitation.Fingerprints, identity.HasHad) {
		return none, fault.Usage("this machine is a hub of another cluster", "first run: wgjoin hub down")
	}
	o := j.Options
	j.admitted = true
	if j.Root.Has(joinKeysFile) {
		o.Confirm = agreed
	}
	delete(j.given, settings.K3sArg) // It would replace the list that has the cluster's.
	return initialise(ctx, o, j.given)
}

func agreed(string, []string) error { return nil }

func (j *joining) begin(ctx context.Context) (none report.HubSetup, _ error) {
	keys, application, err := j.prepare()
	if err != nil {
		return none, err
	}
	hubs := protocol.Hubs{Addresses: j.invitation.Hubs, Named: j.invitation.Hubs}
	client := protocol.NewClientOf(hubs, j.invitation.Fingerprints, keys)
	defer client.Close()
	offer, err := insist(ctx, j.Options, client, peerhub.OfferRoute, application, j.Root.Has(joinKeysFile))
	if err != nil {
		return none, err
	}
	base, err := j.inherit(offer)
	if err != nil {
		return none, err
	}
	j.Release.Version, _ = k3sinstall.ParseVersion(offer.K3sVersion) // A build that is no release cannot be fetched.
	if err := cmp.Or(j.checkVersion(ctx), j.rehearse(ctx, base)); err != nil {
		return none, err
	}
	lines := j.announce(ctx, offer, application)
	if j.DryRun {
		return report.HubSetup{DryRun: true, Changes: lines, Next: []string{}}, nil
	}
	question := "This will make this machine a server of the cluster, with all of its keys and Secrets."
	if len(offer.Move) > 0 {
		question += " The first server moves to etcd for good, and its API pauses for a moment. Workers stay joined."
	}
	if err := j.Confirm(question, lines); err != nil {
		return none, err
	} else if err := cmp.Or(state.MakeDir(j.Root), disk.WriteJSON(j.Root.At(joinKeysFile), keys)); err != nil {
		return none, err
	}
	grant, err := insist(ctx, j.Options, client, peerhub.JoinRoute, application, true)
	if err != nil {
		return none, err
	}
	j.admitted, j.Confirm = true, agreed
	if err := j.accept(grant, keys, base); err != nil {
		return none, err
	}
	result, err := j.run(ctx, base, j.given)
	result.Changes = slices.Concat(offer.Move, result.Changes)
	return result, err
}

// prepare checks what needs no hub, and returns the keys of any earlier run, or else new ones.
func (j *joining) prepare() (keys protocol.Keys, _ peerhub.Application, _ error) {
	own, problems := config.Parse(settings.Merge(j.given, j.server.found()))
	problems.Add(string(k3s.FlagNodeName), "", k3s.CheckNodeName(j.server.name))
	switch {
	case j.isWorker():
		return keys, peerhub.Application{}, j.refuseWorker()
	case j.server.hasRun:
		return keys, peerhub.Application{}, fault.Usage("k3s has a cluster of its own on this machine",
			"stop k3s and move "+j.server.dataDir+" away, or use a fresh machine")
	case j.server.on(k3s.FlagDisableAgent) || j.server.hasExternalStore():
		return keys, peerhub.Application{}, j.checkShare()
	}
	if data, _ := os.ReadFile(j.Root.At(joinKeysFile)); json.Unmarshal(data, &keys) != nil || !keys.Whole() {
		keys = protocol.NewKeys()
	}
	return keys, peerhub.Application{
		Invite: j.invitation.Invite.Text.Reveal(), Name: j.server.name, Endpoint: own.Endpoint(),
		PublicKey: keys.Tunnel().PublicKey().String(),
	}, problems.Err()
}

// insist asks again for as long as the hub is busy. Once it has been reached, it may also be restarting.
func insist[In, Out any](ctx context.Context, o Options, client *protocol.Client, route protocol.Route[In, Out], in In,
	reached bool) (out Out, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*o.Timeout) // The first hub has one to start k3s, and one for the rest.
	defer cancel()
	backoff := retry.Backoff{First: 200 * time.Millisecond, Max: time.Second}
	err := backoff.Until(ctx, func() (done bool, err error) {
		out, err = route.Post(ctx, client, in)
		if fault.Has(err, protocol.Unavailable, protocol.NoQuorum) || reached && fault.Has(err, fault.NoHub) {
			o.Sink.Waiting(err)
			return false, err
		}
		return true, err
	})
	return out, err
}

// rehearse finds what would fail here after the invite had been spent.
func (j *joining) rehearse(ctx context.Context, base settings.Layer) error {
	dry := &setup{Options: j.Options, several: true}
	dry.DryRun, dry.Sink = true, progress.Discard
	_, err := dry.run(ctx, base, j.given)
	return err
}

// checkVersion fails for a k3s that is here already, and is not the cluster's.
func (j *joining) checkVersion(ctx context.Context) error {
	binary, found := host.FindK3s(j.Root, j.server.command)
	if !found || j.Release.Version == (k3sinstall.Version{}) {
		return nil
	}
	installed, _ := k3sinstall.InstalledVersion(ctx, j.Root.At(binary)) // One that does not run shows at its start.
	if installed == j.Release.Version || installed == (k3sinstall.Version{}) {
		return nil
	}
	return fault.Refusal(fault.VersionSkew,
		fmt.Sprintf("%s is k3s %s, and the cluster's servers run %s", binary, installed, j.Release.Version),
		"delete it, and wgjoin downloads the right one")
}

// accept stores what the cluster has handed over, and completes the settings with it.
func (j *joining) accept(grant peerhub.Grant, keys protocol.Keys, base settings.Layer) error {
	j.identity, j.hasKeys = config.NewIdentity("").With(grant.Identity), true
	j.identity.Keys.WireGuard = keys.WireGuard
	if !j.identity.Whole() || len(grant.Addresses) == 0 {
		return errors.New("the hub's reply lacks its keys, or this server's address")
	}
	for family, address := range grant.Addresses {
		base.Set([]settings.Name{settings.Address, settings.Address6}[family%2], "the hub", address.String())
	}
	base.Set(settings.K3sArg, "the hub", append(base[settings.K3sArg].Items,
		k3s.Flag{Name: k3s.FlagServer, Value: grant.Server}.String(),
		k3s.Flag{Name: k3s.FlagTokenFile, Value: tokenFile}.String())...)
	err := cmp.Or(disk.Remove(j.Root.At(leftFile)), disk.Write(j.Root.At(tokenFile), []byte(grant.Token+"\n"), 0o600))
	if err != nil {
		return err
	}
	return state.CreateAmong(j.Root, grant.Roster, j.identity)
}

func (j *joining) awaitArrival(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, j.Timeout)
	defer cancel()
	backoff := retry.Backoff{First: 100 * time.Millisecond, Max: time.Second}
	return backoff.Until(ctx, func() (bool, error) {
		if roster := j.roster(ctx); roster.HasQuorum() && roster.Self().InTouch && !roster.Self().Joining {
			return true, nil
		}
		return false, j.explain(fault.New("this hub has yet to read the cluster's records",
			"see: journalctl -u wgjoin-hub -u k3s"))
	})
}

// explain adds how to go on, or back, once the cluster knows of this server.
func (j *joining) explain(err error) error {
	if err == nil || !j.admitted || j.DryRun {
		return err
	}
	failure := *fault.From(err)
	failure.Fix += "\nthe servers must reach each other's UDP port; run this again to finish, " +
		"or to give up run on another hub: wgjoin hub remove " + j.server.name
	return &failure
}
