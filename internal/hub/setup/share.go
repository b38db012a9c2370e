package setup

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/systemd"
)

const (
	etcdName   = "60-wgjoin-etcd.yaml"
	etcdConfig = "# Written by wgjoin, as this server became the first of several.\ncluster-init: true\n"
)

func (s *server) etcdPath() string { return filepath.Join(filepath.Dir(s.ownPath), etcdName) }

// Share makes a single hub the first of several. After any failure it can be run again.
func Share(ctx context.Context, o Options) (result report.Outcome, err error) {
	o.NoStart = !o.Root.Live()
	if !o.DryRun {
		defer func() { noteMove(o.Root, err) }()
	}
	return exclusively(o, "hub share", func(o Options) (result report.Outcome, _ error) {
		s, err := o.open()
		if err != nil {
			return result, err
		}
		defer s.close()
		result = report.Outcome{DryRun: o.DryRun, Changes: []string{}, Next: []string{}}
		result.Summary = "The hub keeps its records in the cluster."
		if s.roster(ctx).HasQuorum() {
			return result, nil
		}
		if err := s.checkShare(); err != nil {
			return result, err
		}
		changes := s.shareChanges()
		result.Changes = plan.Lines(changes)
		if o.DryRun {
			return result, nil
		}
		if err := o.Confirm("This will move k3s to etcd, for good.", result.Changes); err != nil {
			return result, err
		}
		return result, plan.Apply(ctx, changes, o.Sink)
	})
}

// roster is zero for a single hub, and for one that cannot be asked.
func (s *setup) roster(ctx context.Context) report.Roster {
	roster, _ := admin.NewClient(s.Root).Roster(ctx)
	return roster
}

// checkShare fails for a server that others cannot join.
func (s *setup) checkShare() error {
	switch {
	case s.server.hasExternalStore():
		return fault.Usage("k3s keeps its data in a database elsewhere, and several hubs need its embedded etcd",
			"stay with one hub, or set up a cluster without datastore-endpoint")
	case s.server.on(k3s.FlagDisableAgent):
		return fault.Usage("this server has no Node, by which alone k3s can take it out of etcd again",
			"remove disable-agent from k3s's flags, and restart k3s")
	case !s.server.hasRun:
		return fault.Usage("k3s has yet to run here", "start it, and run this again")
	}
	return nil
}

func (s *setup) shareChanges() (changes []plan.Change) {
	if !disk.Exists(s.server.etcdPath()) {
		backup := fmt.Sprintf("%s/%s-before-etcd.tar.zst", backupDir, time.Now().UTC().Format("20060102"))
		changes = plan.Do("stop k3s, back the server up into "+backupDir+", and start k3s on embedded etcd",
			func(ctx context.Context) error { return s.moveToEtcd(ctx, s.Root.At(backup)) })
	}
	changes = append(changes, plan.Do("wait until k3s runs on etcd", s.awaitEtcd)...)
	changes = append(changes, plan.Do("let the autoscaler, if there is one, run on any server", s.shareAutoscaler)...)
	return append(changes, plan.Do("move the hub's records into the cluster", s.shareRecords)...)
}

// moveToEtcd writes the drop-in only once the backup is whole, so a run that finds the drop-in needs no other.
func (s *setup) moveToEtcd(ctx context.Context, backup string) error {
	contents, err := s.archived(ctx)
	if err != nil {
		return err
	}
	_, err = s.whileStopped(ctx, func() error {
		if err := s.saveArchive(ctx, backup, contents); err != nil {
			return err
		}
		return disk.Write(s.server.etcdPath(), []byte(etcdConfig), 0o600)
	})
	return err
}

func (s *setup) awaitEtcd(ctx context.Context) (err error) {
	if !s.NoStart {
		err = cmp.Or(s.systemd.Start(ctx, systemd.K3sServer), s.awaitK3s(ctx), disk.Remove(host.PausedK3s))
	}
	if err != nil || s.Root.Has(s.server.etcdData()) {
		return err
	}
	if s.NoStart {
		return fault.New("k3s moves to etcd at its next start", "start it, and run this again")
	}
	return fault.New("k3s has not moved to etcd", "see that nothing overrides cluster-init in "+s.server.etcdPath())
}

// shareRecords asks until it is done, since the service opens its records anew in between.
func (s *setup) shareRecords(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	backoff := retry.Backoff{First: 100 * time.Millisecond, Max: time.Second}
	return backoff.Until(ctx, func() (bool, error) {
		err := admin.NewClient(s.Root).Share(ctx, s.server.name)
		if err == nil && s.roster(ctx).HasQuorum() {
			return true, nil
		}
		return fault.Lasts(err), cmp.Or[error](err,
			fault.New("the hub's records are not in the cluster yet", "see: journalctl -u wgjoin-hub -u k3s"))
	})
}
