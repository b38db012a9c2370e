package setup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/systemd"
)

// followLimit is how long a rotation waits to see the workers follow. They do so whether it waits or not.
const followLimit = 30 * time.Second

func outdated(m report.Member) bool { return m.Lease == report.LeaseOutdated }

// RotateKeys gives the hub new keys, or with retire ends the service of its previous TLS key.
func RotateKeys(ctx context.Context, o Options, retire bool) (report.HubSetup, error) {
	return exclusively(o, "hub rotate-keys", func(o Options) (result report.HubSetup, err error) {
		s, err := o.open()
		if err != nil {
			return result, err
		}
		defer s.close()
		return s.rotate(ctx, retire)
	})
}

func (s *setup) rotate(ctx context.Context, retire bool) (result report.HubSetup, _ error) {
	old, err := config.Load(s.Root)
	if err != nil {
		return result, err
	}
	members, err := admin.NewClient(s.Root).RecordedMembers(ctx)
	if err != nil {
		return result, err
	}
	peers, _ := admin.NewClient(s.Root).Peers(ctx) // An older hub has none.
	roster := s.roster(ctx)
	next, changes, err := s.keyChanges(old, retire)
	if err == nil && len(changes) > 0 {
		err = checkAllFollow(roster, old)
	}
	s.several = len(roster.Hubs) > 1
	if err != nil {
		return result, err
	}
	var risks []string
	if len(changes) > 0 {
		risks = rotationRisks(old, next, members, peers)
	}
	if !s.NoStart {
		s.restartOf(systemd.Hub).setBefore(changes)
		restart, err := s.hubChanges(ctx, true)
		changes = append(changes, restart...)
		if err != nil {
			return result, err
		}
	}
	result = report.HubSetup{HubAccess: old.Access(), DryRun: s.DryRun, Changes: plan.Lines(changes)}
	if s.DryRun {
		result.Next = append([]string{}, risks...)
		return result, nil
	}
	if len(risks) > 0 {
		if err := s.Confirm(strings.Join(risks, "\n"), result.Changes); err != nil {
			return result, err
		}
	}
	if err := plan.Apply(ctx, changes, s.Sink); err != nil {
		return result, err
	}
	result.HubAccess, result.Next = next.Access(), slices.Concat(risks, s.afterRotation(ctx, next, len(peers) > 0))
	return result, nil
}

// checkAllFollow fails unless every other hub can take new keys. One that missed them would be shut out.
func checkAllFollow(roster report.Roster, now config.Hub) error {
	for _, h := range roster.Hubs {
		if !h.InTouch || h.Joining || h.Fingerprint != now.Keys.Fingerprint() {
			return fault.Refusal("", "the hub "+h.Name+" is out of touch, or has yet to take the last keys",
				"wait until `wgjoin hub status` shows all hubs well, or remove that one")
		}
	}
	return nil
}

// awaitHubs returns those that have not taken the keys in time. They do so whether it waits or not.
func (s *setup) awaitHubs(ctx context.Context, now config.Hub) (late []string) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	for waiting := s.several; waiting && retry.Sleep(ctx, 500*time.Millisecond); {
		roster := s.roster(ctx)
		late = nil
		for _, h := range roster.Hubs {
			if !h.InTouch || h.Fingerprint != now.Keys.Fingerprint() {
				late = append(late, h.Name)
			}
		}
		waiting = len(late) > 0 || !roster.HasQuorum()
	}
	return late
}

// keyChanges returns none for a run that was killed before the hub's restart, since only that is left to do.
func (s *setup) keyChanges(old config.Hub, retire bool) (next config.Hub, _ []plan.Change, _ error) {
	next, what := old, "make a new TLS key and a new WireGuard key"
	previous := old.PreviousFingerprint()
	switch {
	case retire && previous != "":
		next.Identity, what = old.WithoutPrevious(), "retire the key "+string(previous)
	case !retire && previous == "":
		next.Identity = old.Rotated()
		if old.Adopt {
			what = "make a new TLS key; the WireGuard key is wg-quick's, and stays"
		}
	case s.restartOf(systemd.Hub).isSet():
		return old, nil, nil
	case retire:
		return old, nil, fault.Usage("the hub has no previous key to retire", "see: wgjoin hub status")
	default:
		return old, nil, fault.Usage("the key from before the last rotation still serves",
			"once the launch templates have the new fingerprint, run: wgjoin hub rotate-keys --retire")
	}
	return next, plan.Do(what, func(context.Context) error { return next.Save(s.Root) }), nil
}

// rotationRisks name all who will be cut off.
func rotationRisks(old, next config.Hub, members report.Members, peers report.HubPeers) (risks []string) {
	add := func(names []string, text string) {
		if len(names) > 0 {
			risks = append(risks, fmt.Sprintf(text, strings.Join(names, ", ")))
		}
	}
	if next.PreviousFingerprint() == "" {
		add(members.Names(outdated),
			"These workers may know only the old fingerprint, and then lose the hub: %s. "+
				"Give them the new one, in their user data or with `wgjoin up --hub-fingerprint`.")
	} else if next.PublicKey() != old.PublicKey() {
		var names []string
		for _, peer := range peers {
			names = append(names, peer.Name)
		}
		add(names, "These peers lose the tunnel until their files have the hub's new PublicKey: %s.")
	}
	return risks
}

func (s *setup) afterRotation(ctx context.Context, now config.Hub, hasPeers bool) (next []string) {
	if s.NoStart {
		next = append(next, "Restart `wgjoin hub serve`, which until then has the old keys.")
	} else if late := s.awaitHubs(ctx, now); len(late) > 0 {
		next = append(next, "These hubs have yet to take the new keys: "+strings.Join(late, ", ")+".")
	} else if late := s.awaitFollowers(ctx); len(late) > 0 {
		next = append(next, "These workers have yet to follow, and do so when they next reach the hub: "+
			report.FirstFew(late)+".")
	}
	switch {
	case now.PreviousFingerprint() == "":
		return append(next, "Take the old fingerprint out of the user data, and make a new backup.")
	case hasPeers && s.several:
		next = append(next, "Each hub has a new PublicKey. Remove each peer, and add it again for a new file.")
	case hasPeers && !now.Adopt:
		next = append(next, "In each peer's file, set under [Peer]: PublicKey = "+now.PublicKey())
	}
	return append(next, "Set hub-fingerprint in the launch templates to "+now.Access().Fingerprints()+
		" and make a new backup. Then run: wgjoin hub rotate-keys --retire")
}

// awaitFollowers returns those that have not followed. It waits only for those that are Ready.
func (s *setup) awaitFollowers(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, min(followLimit, s.Timeout))
	defer cancel()
	var members report.Members
	awaited := func(m report.Member) bool { return outdated(m) && m.State == report.Ready }
	for retry.Sleep(ctx, 200*time.Millisecond) {
		if now, err := admin.NewClient(s.Root).RecordedMembers(ctx); err == nil {
			members = now
			if !slices.ContainsFunc(members, awaited) {
				break
			}
		}
	}
	return members.Names(outdated)
}
