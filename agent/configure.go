package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/systemd"
)

// imdsLimit is how long one attempt of the service waits for IMDS before it gives a verdict.
const imdsLimit = 30 * time.Second

const sysinit systemd.Unit = "sysinit.target"

var errNothingToJoin = errors.New("nothing to join: no flag, variable, config file or user data names a cluster")

func (j *join) configStep(ctx context.Context) (string, error) {
	for warmed := true; warmed; {
		limit := func(*config) time.Duration { return imdsLimit }
		err := j.configure(ctx, limit)
		if noIMDS := err != nil && fault.From(err).Code == fault.NoIMDS; j.early && !noIMDS && (err != nil || !j.config.ownsUserData) {
			j.awaitSysinit(ctx) // Even if that takes no time, the target may have been reached only since we read.
			err = j.configure(ctx, limit)
		}
		if j.idle {
			return "", errNothingToJoin
		} else if err != nil {
			return "", err
		}
		if warmed = j.config.instance != nil && j.config.instance.Lifecycle.Warmed(); warmed {
			if err := j.awaitService(ctx); err != nil {
				return "", err
			}
		}
	}
	cfg := j.config
	if cfg.startK3s {
		if err := requireSystemd(j.root); err != nil {
			return "", err
		}
	}
	j.warn()
	return describeInstance(cfg.instance), nil
}

// awaitSysinit lets cloud-init set the hostname, mount disks and write files, any of which may change the join.
func (j *join) awaitSysinit(ctx context.Context) {
	j.sink.Waiting(&fault.Error{What: "the boot has not reached " + string(sysinit), Fix: "see what holds it up: systemctl list-jobs"})
	backoff := retry.Backoff{First: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	_ = backoff.Until(ctx, func() (bool, error) { // If ctx ends, so does the next step.
		target, err := j.systemd.State(ctx, sysinit)
		return err == nil && !target.Queued, err
	})
	j.systemd.Close() // It may be a direct connection, which is sent every signal.
}

func describeInstance(instance *imds.Instance) string {
	if instance == nil {
		return "not on EC2"
	}
	return fmt.Sprintf("EC2 instance %s, %s in %s", instance.ID, instance.Type, instance.Zone)
}

// configure reads the settings and the machine, works out who this node is, and reports every problem with those.
func (j *join) configure(ctx context.Context, imdsLimit func(*config) time.Duration) error {
	cfg, problems, err := j.sources.load(ctx, imdsLimit, j.sink)
	if err != nil {
		return err
	}
	j.idle = len(problems) == 0 && !cfg.namesCluster()
	if disk.Exists(j.root.at(host.HubConfig)) || cfg.startK3s && systemd.K3sServer.Enabled(string(j.root)) {
		return &fault.Error{
			Kind: fault.Invalid,
			What: "this machine is a k3s server or a hub",
			Fix:  "run wgjoin on the machine that should join",
		}
	}
	m, conflicts := survey(j.root, cfg)
	if err := append(cfg.withMissing(problems), conflicts...).Err(); err != nil {
		return err
	}
	j.config, j.machine, j.access = cfg, m, cfg.static

	if j.state, err = readState(j.root); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if j.clonedOf = clonedFrom(cfg, m, j.state); j.clonedOf != "" {
		j.state = state{InstanceID: cfg.instance.ID, Downloaded: j.state.Downloaded}
		m.certificate, m.certName = nil, ""
	}
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	if j.identity, err = decideIdentity(cfg, m, j.state, hostname); err != nil {
		return err
	}
	if cfg.enrols() {
		if err := j.loadEnrolment(); err != nil {
			return err
		}
	}
	return j.checkExpected().Err()
}

func (j *join) warn() {
	if file := j.config.static.tunnel; file != nil && len(file.Ignored()) > 0 && !j.tunnel().Foreign {
		j.sink.Warn("%s", ignoredKeys(file.Ignored()))
	}
	_, notes := j.agentFlags()
	for _, note := range notes {
		j.sink.Warn("%s", note)
	}
	if j.clonedOf != "" && !j.config.enrols() {
		j.sink.Warn("if instance %s still runs with the same wg-config, the two will take the tunnel from each other", j.clonedOf)
	}
}

func requireSystemd(r root) error {
	const instead = "run `wgjoin run --start-k3s=false` under your own supervisor, and start k3s from " + envFile
	if r != "" {
		return &fault.Error{
			Kind: fault.Invalid,
			What: "--root is refused here, because systemd would start units from the real root",
			Fix:  "leave --root out, add --dry-run to up, or " + instead,
		}
	}
	if !systemd.Booted() {
		return &fault.Error{Kind: fault.Invalid, What: "systemd does not run this machine, so wgjoin cannot start services", Fix: instead}
	}
	return nil
}

// prepare makes every check that needs no change to the machine.
func (j *join) prepare(ctx context.Context, imdsLimit func(*config) time.Duration) error {
	if err := j.configure(ctx, imdsLimit); err != nil {
		return err
	}
	if j.access.tunnel == nil {
		return j.checkEnrolment()
	}
	tunnel := j.tunnel()
	if err := tunnel.Check(j.access.tunnel); err != nil && fault.From(err).Kind != fault.Passing {
		return err
	}
	return nil
}
