package join

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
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
	s, err := load(ctx, from, early, units, sink)
	if err != nil {
		return s, err
	}
	for s.Instance.Standby != nil {
		if err := awaitService(ctx, s.Settings, s.Instance.Standby, sink); err != nil {
			return s, err
		}
		s, err = load(ctx, from, early, units, sink)
		if err != nil {
			return s, err
		}
	}

	if s.StartK3s {
		if err := RequireSystemd(s.Root); err != nil {
			return s, err
		}
	}
	for _, warning := range s.Warnings() {
		sink.Warn("%s", warning)
	}
	done(sink, s.Instance.Description)
	return s, nil
}

// load waits for cloud-init early in a boot, unless cloud-init cannot change the outcome.
func load(ctx context.Context, from sources.Sources, early bool, units *host.Systemd, sink progress.Sink) (
	spec.Spec, error) {
	s, err := from.Load(ctx, cloudLimit, sink)
	isFinal := fault.Has(err, fault.NoIMDS) || (err == nil && s.SettingsOnly)
	if !early || isFinal {
		return s, err
	}

	// Even if the wait takes no time, the target may have been reached since the settings were read.
	awaitSysinit(ctx, units, sink)
	return from.Load(ctx, cloudLimit, sink)
}

// awaitSysinit lets cloud-init set the hostname, mount disks and write files, any of which may change the join.
func awaitSysinit(ctx context.Context, units *host.Systemd, sink progress.Sink) {
	defer units.Close() // This early it may be a direct connection to systemd, which is sent every signal.

	sink.Waiting(fault.New("the boot has not reached "+string(sysinit), "see what holds it up: systemctl list-jobs"))
	backoff := retry.Backoff{First: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	_ = backoff.Until(ctx, func() (bool, error) { // It fails only if ctx ends, and then so does the next step.
		target, err := units.State(ctx, sysinit)
		return err == nil && !target.Queued, err
	})
}

// awaitService holds the join back while the instance is in a warm pool, where it could be stopped at any moment.
func awaitService(ctx context.Context, cfg spec.Settings, standby *fault.Error, sink progress.Sink) error {
	provider := sources.Provider(cfg)
	defer provider.Close()

	sink.Note(standby.What)
	sink.Waiting(standby)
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
