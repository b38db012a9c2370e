package join

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/systemd"
)

const (
	// cloudLimit is how long one attempt waits for IMDS before it gives a verdict.
	cloudLimit = 30 * time.Second

	sysinit systemd.Unit = "sysinit.target"
)

// configure makes the Spec, once the boot and the cloud let the machine join.
func configure(ctx context.Context, from sources.Sources, early bool, units *host.Systemd, sink progress.Sink) (
	spec.Spec, error) {
	s, err := from.Load(ctx, cloudLimit, sink)
	if early && !fault.Has(err, fault.NoIMDS) && (err != nil || !s.SettingsOnly) {
		awaitSysinit(ctx, units, sink) // Even if that takes no time, the target may have been reached since we read.
		s, err = from.Load(ctx, cloudLimit, sink)
	}
	if err == nil && s.Instance.Standby != nil {
		err = awaitService(ctx, s, sink)
		if err == nil {
			return configure(ctx, from, early, units, sink)
		}
	}
	if err == nil && s.StartK3s {
		err = RequireSystemd(s.Root)
	}
	if err != nil {
		return s, err
	}
	for _, warning := range s.Warnings() {
		sink.Warn("%s", warning)
	}
	return s, done(sink, s.Instance.Description, nil)
}

// awaitSysinit lets cloud-init set the hostname, mount disks and write files, any of which may change the join.
func awaitSysinit(ctx context.Context, units *host.Systemd, sink progress.Sink) {
	defer units.Close() // It may be a direct connection, which is sent every signal.
	sink.Waiting(fault.New("the boot has not reached "+string(sysinit), "see what holds it up: systemctl list-jobs"))
	backoff := retry.Backoff{First: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	_ = backoff.Until(ctx, func() (bool, error) { // If ctx ends, so does the next step.
		target, err := units.State(ctx, sysinit)
		return err == nil && !target.Queued, err
	})
}

// awaitService holds the join back while the instance is in a warm pool, where it could be stopped at any moment.
func awaitService(ctx context.Context, s spec.Spec, sink progress.Sink) error {
	provider := sources.Provider(s.Settings)
	defer provider.Close()
	sink.Note(s.Instance.Standby.What)
	sink.Waiting(s.Instance.Standby)
	backoff := retry.Backoff{First: time.Second, Max: 2 * time.Second}
	return backoff.Until(ctx, func() (bool, error) {
		notice, err := provider.Notice(ctx)
		return err == nil && !notice.Standby, err
	})
}

// RequireSystemd fails where wgjoin cannot start services.
func RequireSystemd(root host.Root) error {
	const instead = "run `wgjoin run --start-k3s=false` under your own supervisor, and start k3s from " + host.EnvFile
	if root != "" {
		return fault.Usage("--root is refused here, because systemd would start units from the real root",
			"leave --root out, add --dry-run to up, or "+instead)
	}
	if !systemd.Booted() {
		return fault.Usage("systemd does not run this machine, so wgjoin cannot start services", instead)
	}
	return nil
}

// identify makes sure that the machine has no identity but its own.
func identify(ctx context.Context, s spec.Spec, units *host.Systemd, sink progress.Sink) error {
	// A new EBS volume loads each block from its snapshot as it is first read.
	if unpacked := s.Machine.Agent.Unpacked(); disk.Exists(unpacked) {
		go disk.ReadAhead(ctx, unpacked)
	} else if s.Machine.HasBinary {
		go disk.ReadAhead(ctx, s.Root.At(s.Machine.Binary))
	}
	return done(sink, s.Identity.String(), plan.Apply(ctx, setAside(s, units), sink))
}

// setAside moves away everything that would let a clone pass for its original. The
// state goes last, by being replaced, so that a run which is cut short starts over.
func setAside(s spec.Spec, units *host.Systemd) []plan.Change {
	if s.ClonedFrom == "" {
		return nil
	}
	dir, agent := filepath.Join(s.Root.At(state.SetAsideDir), filepath.Base(s.ClonedFrom)), s.Machine.Agent
	what := fmt.Sprintf("move the identity of instance %s, from which this disk was cloned, to %s", s.ClonedFrom, dir)
	return plan.Do(what, func(ctx context.Context) (err error) {
		if s.StartK3s {
			err = HaltK3s(ctx, units)
		}
		err = cmp.Or(err, os.MkdirAll(dir, 0o700))
		if err != nil {
			return err
		}
		files := []string{s.Root.At(host.EnvFile), s.Root.At(state.EnrolmentFile), agent.PasswordFile()}
		files = append(files, agent.CredentialFiles()...)
		for _, path := range append(files, s.Root.At(host.NodeState)) {
			if err := disk.Copy(path, filepath.Join(dir, filepath.Base(path)), 0o600); err != nil && disk.Exists(path) {
				return err
			}
		}
		if err := disk.Remove(files...); err != nil {
			return err
		}
		return disk.WriteJSON(s.Root.At(host.NodeState), s.Saved)
	})
}
