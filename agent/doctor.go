package agent

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// Doctor checks every link in the chain from this worker's settings to its pod network. It changes nothing.
func Doctor(ctx context.Context, in settings.Input) (report.Diagnosis, error) {
	if err := host.RequireRoot("doctor"); err != nil {
		return report.Diagnosis{}, err
	}
	return diagnose(ctx, openSources(in)), nil
}

// patient is what the checks have found. Each field is set by one check, and read only by those that wait for it.
type patient struct {
	*join
	// configured is the error of reading IMDS and the settings.
	configured func() error
	hubStatus  protocol.Status
	hubAhead   time.Duration
	endpoint   netip.AddrPort
	// echoes says that the server answered the probe of the MTU.
	echoes bool
	// preflighted is the error of the preflight, which the checks of server, CA and token share out.
	preflighted error
	services    []netip.Prefix
}

func diagnose(ctx context.Context, s *sources) report.Diagnosis {
	p := &patient{join: &join{root: s.root, sources: s, sink: func(progress.Event) {}}}
	p.configured = sync.OnceValue(func() error { return p.configureAsRun(ctx) })
	type ids = []report.CheckID
	return doctor.Run(ctx, []doctor.Check{
		{ID: doctor.Config, Run: p.checkConfig},
		{ID: doctor.IMDS, Run: p.checkIMDS},
		{ID: doctor.WarmPool, Needs: ids{doctor.Config}, Run: p.checkWarmPool},
		{ID: doctor.Service, Needs: ids{doctor.Config}, Run: p.checkService},
		{ID: doctor.DNS, Needs: ids{doctor.Config}, Run: p.checkDNS},
		{ID: doctor.Hub, Needs: ids{doctor.DNS}, Run: p.checkHub},
		{ID: doctor.Clock, Needs: ids{doctor.Config}, Run: p.checkClock},
		{ID: doctor.Lease, Needs: ids{doctor.Hub, doctor.WarmPool}, Run: p.checkLease},
		{ID: doctor.Ranges, Needs: ids{doctor.Config}, Run: p.checkRanges},
		{ID: doctor.NetworkManager, Needs: ids{doctor.Config}, Run: p.checkManagers},
		{ID: doctor.Link, Needs: ids{doctor.WarmPool}, Run: p.checkLink},
		{ID: doctor.Handshake, Needs: ids{doctor.Link}, Run: p.checkHandshake},
		{ID: doctor.MTU, Needs: ids{doctor.Handshake}, Run: p.checkMTU},
		{ID: doctor.Server, Needs: ids{doctor.MTU}, Run: p.checkServer},
		{ID: doctor.CA, Needs: ids{doctor.Server, doctor.Clock}, Run: p.checkCA},
		{ID: doctor.Token, Needs: ids{doctor.CA}, Run: p.checkToken},
		{ID: doctor.Version, Needs: ids{doctor.Token}, Run: p.checkVersion},
		{ID: doctor.K3s, Needs: ids{doctor.Token}, Run: p.checkK3s},
		{ID: doctor.NodePassword, Needs: ids{doctor.K3s}, Run: p.checkPassword},
		{ID: doctor.Node, Needs: ids{doctor.NodePassword}, Run: p.checkNode},
		{ID: doctor.ProviderID, Needs: ids{doctor.Token}, Run: p.checkProviderID},
		{ID: doctor.Flannel, Needs: ids{doctor.Link}, Run: p.checkFlannel},
		{ID: doctor.Forwarding, Needs: ids{doctor.Node}, Run: p.checkForwarding},
		{ID: doctor.Firewall, Needs: ids{doctor.Link}, Run: p.checkFirewall},
		{ID: doctor.ServiceAddress, Needs: ids{doctor.Node, doctor.Ranges}, Run: p.checkServiceAddress},
	}).Report()
}

// configureAsRun falls back on the node's state for a `run` that got its hub from flags.
func (p *patient) configureAsRun(ctx context.Context) error {
	brief := func(*config) time.Duration { return briefIMDS }
	node, _ := readState(p.root) // configure reports either file if it is damaged.
	saved, _ := readEnrolment(p.root)
	s := *p.sources
	p.sources, s.remembered = &s, settings.Layer{}
	if node.NodeName != "" && !node.StartK3s {
		s.remembered.Set(settings.StartK3s, stateFile, "false")
		s.remembered.Set(settings.WGInterface, stateFile, node.Interface)
	}
	err := p.configure(ctx, brief)
	if p.idle && saved.Hub != "" {
		s.remembered.Set(settings.Hub, enrolmentFile, saved.Hub)
		var fingerprints []string
		for _, fingerprint := range saved.Fingerprints {
			fingerprints = append(fingerprints, string(fingerprint))
		}
		s.remembered.Set(settings.HubFingerprint, enrolmentFile, fingerprints...)
		err = p.configure(ctx, brief)
	}
	return err
}

func (p *patient) checkConfig(context.Context, *doctor.Exam) (string, error) {
	err := p.configured()
	_, inSettings := errors.AsType[fault.Problems](err)
	switch {
	case p.idle:
		return "", &fault.Error{What: "no setting names a cluster", Fix: "see `wgjoin up --help`; if `wgjoin run` gets its settings as flags, give doctor the same"}
	case err == nil && p.config.enrols():
		return "node " + p.identity.name + " joins through a hub", nil
	case err == nil:
		return "node " + p.identity.name + " joins " + p.access.server.Host, nil
	case fault.From(err).Code == fault.NoIMDS:
		return "", doctor.Skip("since imds failed")
	case inSettings:
		failure := fault.From(err)
		failure.Fix = "change those settings, check them with `wgjoin validate`, and run: wgjoin up"
		return "", failure
	}
	return "", err
}

func (p *patient) checkIMDS(_ context.Context, e *doctor.Exam) (string, error) {
	if err := p.configured(); err != nil && fault.From(err).Code == fault.NoIMDS {
		return "", err
	} else if err != nil {
		return "", e.Need(doctor.Config)
	}
	return describeInstance(p.config.instance), nil
}

func (p *patient) checkWarmPool(context.Context, *doctor.Exam) (string, error) {
	if instance := p.config.instance; instance != nil && instance.Lifecycle.Warmed() {
		return "", inWarmPool(instance.Lifecycle)
	}
	return "not in one", nil
}

func (p *patient) checkService(context.Context, *doctor.Exam) (string, error) {
	if !disk.Locked(p.root.at(runLockFile)) {
		return "", errNotRunning
	}
	return "wgjoin runs", nil
}

// lastError returns why the service's last attempt failed, if it did so in this step.
func (p *patient) lastError(step progress.Step) error {
	last, _ := readJSON[record](p.root.at(recordFile))
	if steps := last.Join.Steps; last.Join.Error != nil && len(steps) > 0 && steps[len(steps)-1].Name == step {
		return last.Join.Error
	}
	return nil
}
