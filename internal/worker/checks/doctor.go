// Package checks is `wgjoin doctor` and `wgjoin status` on a worker. It changes nothing.
package checks

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/relay"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// FromLastJoin marks a fault with no code of its own that a check has taken from the service's last attempt.
const FromLastJoin fault.Code = "last-join"

// found is what the checks have found. Each field is set by one check, and read only by those that wait for it.
type found struct {
	spec.Spec
	root host.Root
	// loaded is the error of making the Spec.
	loaded func() error
	// hubs are those of a cluster that has several. They are set with the Spec.
	hubs      []report.WorkersHub
	hubStatus protocol.Status
	hubAhead  time.Duration
	path      network.Path
	endpoint  netip.AddrPort
	// echoes says that the server answered the probe of the MTU.
	echoes bool
	// preflight is the error of the preflight, which the checks of server, CA and token share out. See meetServer.
	preflight error
	met       sync.Once
	// serving is the Spec at the server that has answered the preflight.
	serving spec.Spec
	cluster k3sinstall.Cluster
	network kube.PodNetwork
}

// Doctor checks every link in the chain from the settings to the pod network.
func Doctor(ctx context.Context, from sources.Sources) doctor.Findings {
	f := &found{root: from.Root}
	f.loaded = sync.OnceValue(func() (err error) {
		f.Spec, err = loadAsRun(ctx, from)
		if err == nil && f.Access.Hubs() != nil {
			f.hubs = relay.Survey(ctx, f.Interface, f.Access.Lease.Several())
			f.Access.Server = answeringFirst(f.Access.Servers(), f.hubs)[0]
		}
		return err
	})
	return doctor.Run(ctx,
		doctor.Check(doctor.Config, f.checkConfig),
		doctor.Check(doctor.IMDS, f.checkIMDS),
		doctor.Check(doctor.WarmPool, f.checkWarmPool, doctor.Config),
		doctor.Check(doctor.Service, f.checkService, doctor.Config),
		doctor.Check(doctor.Disk, f.checkDisk),
		doctor.Check(doctor.DNS, f.checkDNS, doctor.Config),
		doctor.Check(doctor.Hub, f.checkHub, doctor.DNS),
		doctor.Check(doctor.Clock, f.checkClock, doctor.Config),
		doctor.Check(doctor.Lease, f.checkLease, doctor.Hub, doctor.WarmPool),
		doctor.Check(doctor.Ranges, f.checkRanges, doctor.Config),
		doctor.Check(doctor.NetworkManager, f.checkManagers, doctor.Config),
		doctor.Check(doctor.Proxy, f.checkProxy, doctor.Config),
		doctor.Check(doctor.Link, f.checkLink, doctor.WarmPool),
		doctor.Check(doctor.Handshake, f.checkHandshake, doctor.Link),
		doctor.Check(doctor.MTU, f.checkMTU, doctor.Handshake),
		doctor.Check(doctor.DirectPaths, f.checkDirectPaths, doctor.Handshake),
		doctor.Check(doctor.Server, f.checkServer, doctor.MTU),
		doctor.Check(doctor.CA, f.checkCA, doctor.Server, doctor.Clock),
		doctor.Check(doctor.Token, f.checkToken, doctor.CA),
		doctor.Check(doctor.Certificates, f.checkCertificates, doctor.Config),
		doctor.Check(doctor.Version, f.checkVersion, doctor.Token),
		doctor.Check(doctor.K3s, f.checkK3s, doctor.Token),
		doctor.Check(doctor.NodePassword, f.checkPassword, doctor.K3s),
		doctor.Check(doctor.Node, f.checkNode, doctor.NodePassword),
		doctor.Check(doctor.ProviderID, f.checkProviderID, doctor.Token),
		doctor.Check(doctor.Flannel, f.checkFlannel, doctor.Link),
		doctor.Check(doctor.Forwarding, f.checkForwarding, doctor.Node),
		doctor.Check(doctor.Firewall, f.checkFirewall, doctor.Link),
		doctor.Check(doctor.ServiceAddress, f.checkServiceAddress, doctor.Node, doctor.Ranges),
		doctor.Check(doctor.ECR, f.checkECR, doctor.Config),
	)
}

// loadAsRun falls back on the node's state for a `run` that got its settings from flags.
func loadAsRun(ctx context.Context, from sources.Sources) (spec.Spec, error) {
	node, _ := state.ReadNode(from.Root) // Load reports either file if it is damaged.
	saved, _ := state.ReadEnrolment(from.Root)
	from.Fallback = (settings.Layer{})
	if node.Name != "" && !node.StartK3s {
		from.Fallback.Set(settings.StartK3s, host.NodeState, "false")
		from.Fallback.Set(settings.WGInterface, host.NodeState, node.Interface)
	}
	s, err := from.Load(ctx, sources.Brief, progress.Discard)
	if !sources.Idle(err) || saved.Hub == "" {
		return s, err
	}
	from.Fallback.Set(settings.Hub, state.EnrolmentFile, saved.Named()...)
	from.Fallback.Set(settings.HubFingerprint, state.EnrolmentFile, settings.Texts(saved.Fingerprints)...)
	return from.Load(ctx, sources.Brief, progress.Discard)
}

func (f *found) checkConfig(doctor.Exam) (string, error) {
	err := f.loaded()
	switch {
	case sources.Idle(err):
		return "", fault.New("no setting names a cluster",
			"see `wgjoin up --help`; if `wgjoin run` gets its settings as flags, give doctor the same")
	case fault.Has(err, fault.NoIMDS):
		return "", doctor.Skip("since imds failed")
	case errors.As(err, new(fault.Problems)):
		failure := fault.From(err)
		failure.Fix = "change those settings, check them with `wgjoin validate`, and run: wgjoin up"
		return "", failure
	case err != nil:
		return "", err
	case f.Enrols():
		return "node " + f.Identity.Name + " joins through a hub", nil
	}
	return "node " + f.Identity.Name + " joins " + f.Access.Server.Host, nil
}

func (f *found) checkIMDS(e doctor.Exam) (string, error) {
	if err := f.loaded(); fault.Has(err, fault.NoIMDS) {
		return "", err
	}
	return f.Instance.Description, e.Need(doctor.Config)
}

func (f *found) checkWarmPool(doctor.Exam) (string, error) {
	if f.Instance.Standby != nil {
		return "", f.Instance.Standby
	}
	return "not in one", nil
}

func (f *found) checkService(doctor.Exam) (string, error) { return "wgjoin runs", checkRunning(f.Root) }

// checkDisk needs no Spec: a disk that is full may be why there is none.
func (f *found) checkDisk(doctor.Exam) (string, error) {
	node, _ := state.ReadNode(f.root) // The config check reports one that is damaged.
	return doctor.CheckDisks(f.root.At(host.NodeState), f.root.At(node.Agent(f.root).DataDir),
		f.root.At(k3s.KubeletDir), f.root.At(state.RunLock))
}

func checkRunning(root host.Root) error {
	if !state.Running(root) {
		return fault.New("wgjoin does not run, so nothing keeps the tunnel in order", "run: wgjoin up")
	}
	return nil
}

// lastError returns why the service's last attempt failed, if it did so in this step, and else otherwise.
func (f *found) lastError(step progress.Step, otherwise error) error {
	last, _ := state.ReadLastJoin(f.Root)
	if steps := last.Join.Steps; last.Join.Error == nil || len(steps) == 0 || steps[len(steps)-1].Name != step {
		return otherwise
	}
	last.Join.Error.Code = cmp.Or(last.Join.Error.Code, FromLastJoin)
	return last.Join.Error
}
