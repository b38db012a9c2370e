package setup

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/peerhub"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/systemd"
)

// leftFile says that the cluster has let this server go, for a run that was cut short after that.
const leftFile = "/var/lib/wgjoin/hub-left"

// Leave takes this server out of a cluster that has others, and then undoes `hub join`. It can be run again.
func Leave(ctx context.Context, o Options) (report.Outcome, error) {
	o.NoStart = !o.Root.Live()
	return exclusively(o, "hub leave", func(o Options) (result report.Outcome, _ error) {
		s, err := o.open()
		if errors.Is(err, config.ErrNoHub) {
			return notAHub(o), nil
		}
		if err != nil {
			return result, err
		}
		defer s.close()
		changes, next, err := s.leaveChanges(ctx)
		if err != nil {
			return result, err
		}
		result = report.Outcome{
			DryRun: o.DryRun, Changes: plan.Lines(changes), Next: next, Summary: "This server has left the cluster.",
		}
		const question = "This will delete this server's Node with no drain, and take it out of etcd for good."
		if o.DryRun {
			return result, nil
		}
		if err := o.Confirm(question, result.Changes); err != nil {
			return result, err
		}
		return result, plan.Apply(context.WithoutCancel(ctx), changes, o.Sink)
	})
}

func (s *setup) leaveChanges(ctx context.Context) (changes []plan.Change, next []string, _ error) {
	if !s.Root.Has(leftFile) {
		roster, err := admin.NewClient(s.Root).Roster(ctx)
		others := slices.DeleteFunc(roster.Hubs, func(h report.RosterHub) bool { return h.Self || h.Joining })
		switch {
		case err != nil:
			return nil, nil, err
		case len(others) == 0:
			return nil, nil, fault.Usage("this is the cluster's only hub", "to end the cluster, run: wgjoin hub down")
		case len(others) == 2:
			next = append(next, "Mind that "+twoServers+".")
		}
		changes = plan.Do("have another hub remove this server's etcd member, Node and record",
			func(ctx context.Context) error { return s.takeLeave(ctx, others) })
	}
	if s.NoStart {
		return changes, append(next, "Stop k3s and the hub, run `wgjoin hub down --force`, and delete "+
			s.Root.At(s.server.dataDir)+"."), nil
	}
	data := filepath.Join(s.server.dataDir, "server")
	aside := data + ".left-" + time.Now().UTC().Format("20060102T150405")
	changes = append(changes, host.Do("stop and disable", s.stopAndDisable, systemd.K3sServer)...)
	if disk.Exists(data) { // With it, k3s would start as a member that the others no longer know.
		changes = append(changes, plan.Do("move "+data+" to "+aside,
			func(context.Context) error { return disk.Rename(data, aside) })...)
	}
	return append(changes, s.downChanges(false)...), append(next,
		"Take this machine's address out of the user data, and of the hub's DNS name.",
		"Before you give the machine up, delete "+s.server.dataDir+": it holds the cluster's keys and Secrets."), nil
}

// takeLeave asks each other hub in turn, until one has done it or has a reason not to.
func (s *setup) takeLeave(ctx context.Context, others []report.RosterHub) error {
	identity, _, err := config.ReadIdentity(s.Root)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	backoff := retry.Backoff{First: 200 * time.Millisecond, Max: time.Second}
	err = backoff.Until(ctx, func() (bool, error) {
		_, err := peerhub.Call(ctx, identity, others[0].Endpoint, peerhub.LeaveRoute, s.config.Address.Addr())
		others = append(others[1:], others[0])
		if err != nil {
			s.Sink.Waiting(err)
		}
		return err == nil || fault.Lasts(err), err
	})
	if err != nil {
		return err
	}
	return disk.Write(s.Root.At(leftFile), nil, 0o600)
}
