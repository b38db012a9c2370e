package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// imdsLimit is how long one attempt of the service waits for IMDS before it gives a verdict.
const imdsLimit = 30 * time.Second

const sysinit systemd.Unit = "sysinit.target"

var errNothingToJoin = errors.New("nothing to join: no flag, variable, config file or user data names a cluster")

// join is one pass through the pipeline. Each step fills in what the next needs.
type join struct {
	root    root
	sources *sources
	network *network
	systemd systemd.Manager
	// sink files events under the current step, and anyStep under none.
	sink, anyStep progress.Sink
	// retrying says that the attempt before this one failed, or its join has stopped working.
	retrying bool
	// early says that the boot may not have got past cloud-init yet.
	early bool

	// idle says that the settings are sound, and name no cluster.
	idle     bool
	config   *config
	machine  *machine
	state    state
	clonedOf string
	identity identity
	access   access
	enrolled enrolled
	link     wireguard.Status
	serverIP netip.Addr
	cluster  k3sinstall.Cluster

	// These belong to ahead.go.
	ahead  sync.WaitGroup
	saving func() error
	unit   systemd.State
	// installed gives the version of the k3s that is on the machine.
	installed func() (k3sinstall.Version, error)
}

type step struct {
	name progress.Step
	run  func(context.Context) (summary string, err error)
}

// run takes every step, and ends with a verdict unless there is nothing to join or ctx ends.
func (j *join) run(ctx context.Context) error {
	defer j.systemd.Close()
	defer j.enrolled.close()
	began, outer := time.Now(), j.sink
	sink := progress.Sink(func(event progress.Event) {
		if outer(event); event.Kind != progress.Changed { // Those come from other goroutines too.
			j.enrolled.reporter.tell(event, j.config != nil && j.config.startK3s)
		}
	})
	var verdict string
	for _, s := range []step{
		{progress.Config, j.configStep},
		{progress.Identity, j.identityStep},
		{progress.Credentials, j.credentialsStep},
		{progress.Tunnel, j.tunnelStep},
		{progress.Preflight, j.preflightStep},
		{progress.K3s, j.k3sStep},
		{progress.Verify, j.verifyStep},
	} {
		if s.name == progress.Verify && !j.config.startK3s {
			verdict = fmt.Sprintf("ready for k3s: %s is up, and the install env is at %s", j.config.link, j.root.at(envFile))
			break
		}
		if s.name == progress.Credentials && !j.config.enrols() {
			continue
		}
		j.sink, j.anyStep = sink.In(s.name), sink
		start := time.Now()
		summary, err := s.run(ctx)
		if err != nil {
			err = cmp.Or(j.awaitSaved(), err)
			if j.ahead.Wait(); ctx.Err() == nil && !errors.Is(err, errNothingToJoin) {
				j.sink(progress.Event{Kind: progress.Failed, Fault: fault.From(err), Took: time.Since(start)})
			}
			return err
		}
		j.sink(progress.Event{Kind: progress.StepDone, Text: summary, Took: time.Since(start)})
		if s.name == progress.Verify {
			verdict = fmt.Sprintf("joined: %s, Ready at %s", j.identity, j.access.tunnel.Address())
		}
	}
	sink(progress.Event{Kind: progress.Succeeded, Text: verdict, Took: time.Since(began)})
	return nil
}

func (j *join) configStep(ctx context.Context) (string, error) {
	for warmed := true; warmed; {
		limit := func(*config) time.Duration { return imdsLimit }
		err := j.configure(ctx, limit)
		if noIMDS := err != nil && fault.From(err).Code == fault.NoIMDS; j.early && !noIMDS && (err != nil || !j.config.ownsUserData) {
			j.awaitSysinit(ctx)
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
	if disk.Exists(j.root.at(hub.ConfigFile)) || cfg.startK3s && systemd.K3sServer.Enabled(string(j.root)) {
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

func (j *join) identityStep(ctx context.Context) (string, error) {
	err := plan.Apply(ctx, j.identityChanges(), j.sink)
	if err == nil {
		j.workAhead(ctx)
	}
	return j.identity.String(), err
}

func (j *join) identityChanges() []plan.Change {
	if j.clonedOf == "" {
		return nil
	}
	return []plan.Change{j.setAside(j.clonedOf)}
}

// remembered returns the state as it is with this pass's decisions in it.
func (j *join) remembered() state {
	s := j.state
	s.Version = stateVersion
	if j.config.instance != nil {
		s.InstanceID = j.config.instance.ID
	}
	s.NodeName, s.ProviderID, s.ExternalIP = j.identity.name, j.identity.providerID, j.identity.externalIP
	s.Hub, s.Interface = j.config.hub.address, j.config.link
	if j.access.tunnel != nil {
		s.Server, s.Address = j.access.server.String(), j.access.tunnel.Address()
	}
	s.DataDir, s.StartK3s = j.machine.agent.DataDir, j.config.startK3s
	return s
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
