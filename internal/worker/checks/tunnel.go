package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/join"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/wireguard"
)

// tunnelChecks look at the way to the server.
type tunnelChecks struct {
	*worker
	hub    *hubChecks
	server *serverVerdict

	// podNetwork is set by checkRanges, and path by checkLink.
	podNetwork kube.PodNetwork
	path       network.Path
	// answering is the link once checkHandshake has had an answer.
	answering wireguard.Status
	// echoes says that the server has answered checkMTU.
	echoes bool
}

// overlap returns the clash of the tunnel's or the lease's ranges with a local network.
func (c *tunnelChecks) overlap() error {
	// The link's own check reports a link that cannot be read, and one of somebody else's that does not fit.
	if link, _ := wireguard.Inspect(c.spec.Interface, netip.Addr{}); !link.Foreign {
		if err := network.Check(c.spec.Link(c.access)); err != nil {
			return err
		}
	}
	return k3s.CheckRanges(c.access.Network, c.spec.Interface, c.spec.Machine.K3sHasRun)
}

func (c *tunnelChecks) checkRanges(e doctor.Exam) (string, error) {
	if err := c.needAccess(e); err != nil {
		return "", err
	}
	if err := c.overlap(); err != nil {
		return "", err
	}

	const fine = "no local network overlaps the tunnel's range"
	c.podNetwork = c.findPodNetwork(e)
	if len(c.podNetwork.Pods) == 0 {
		return fine, nil // The part that needs no server has passed.
	}
	return fine + " or the cluster's", join.CheckPodNetwork(c.spec, c.access, c.path.MTU, c.podNetwork)
}

// findPodNetwork returns what the server tells, or else what the lease does.
func (c *tunnelChecks) findPodNetwork(e doctor.Exam) kube.PodNetwork {
	if e.Need(doctor.MTU) != nil || c.server.ask(e) != nil {
		return c.access.Network
	}
	told, err := network.AskPodNetwork(e, c.server.checks(), c.server.cluster.Cluster)
	if err != nil {
		return c.access.Network
	}
	return told
}

func (c *tunnelChecks) checkManagers(doctor.Exam) (string, error) {
	link, _ := wireguard.Inspect(c.spec.Interface, netip.Addr{}) // checkLink reports a link that cannot be read.
	return doctor.CheckManagers(c.spec.Interface, link.Foreign)
}

func (c *tunnelChecks) checkLink(e doctor.Exam) (string, error) {
	if err := c.needAccess(e); err != nil {
		return "", err
	}
	detail, err := c.findPath(e)
	if err == nil {
		return detail, nil
	}
	if c.overlap() != nil {
		return "", doctor.Skip("since ranges failed")
	}
	return "", e.UnlessCausedBy(err, doctor.Service, doctor.NetworkManager, doctor.DNS)
}

// findPath sets path, and describes the link.
func (c *tunnelChecks) findPath(ctx context.Context) (string, error) {
	wanted := c.spec.Link(c.access)
	link, err := wireguard.Inspect(wanted.Name, netip.Addr{})
	if err != nil {
		return "", err
	}
	if !link.Running {
		return "", lastError(c.root, progress.Tunnel, network.LinkDown(wanted.Name))
	}
	if link.Foreign {
		if err := network.Check(wanted); err != nil {
			return "", err
		}
	}

	c.path, err = network.FindPath(ctx, wanted, c.servers[0])
	return network.Describe(wanted, link), err
}

func (c *tunnelChecks) checkHandshake(e doctor.Exam) (string, error) {
	ctx, cancel := context.WithTimeout(e, doctor.AnswerLimit)
	defer cancel()

	link := c.path.Status
	for link.Received <= c.path.Received {
		pathprobe.Knock(c.path.Server)
		if !retry.Sleep(ctx, 100*time.Millisecond) {
			return "", c.explainSilence(e, link)
		}
		var err error
		link, err = wireguard.Inspect(c.path.Name, c.path.Server)
		if err != nil {
			return "", err
		}
	}
	if !c.isHeard(e, link) {
		return "", c.explainSilence(e, link)
	}
	c.answering = link
	return "packets come back from " + link.Endpoint.String(), nil
}

// isHeard tells an answer from what the server sends unasked, which arrives even if this machine's packets are blocked.
func (c *tunnelChecks) isHeard(e doctor.Exam, link wireguard.Status) bool {
	if link.Handshake.After(c.path.Handshake) {
		return true
	}
	ctx, cancel := context.WithTimeout(e, doctor.AnswerLimit)
	defer cancel()
	return pathprobe.Answers(ctx, c.path.Server, cmp.Or(c.servers[0].Port(), "443"))
}

// explainSilence skips the check if another check has found the cause.
func (c *tunnelChecks) explainSilence(e doctor.Exam, link wireguard.Status) error {
	failure := network.NoHandshake(link, c.spec.Enrols())
	if link.Alive(time.Now()) {
		failure.What = "nothing comes back from " + link.Endpoint.String()
		failure.Why += "; or else the server drops all that arrives on its end of the tunnel"
	}

	if c.overlap() != nil {
		return doctor.Skip("since ranges failed")
	}
	if !c.spec.Enrols() {
		return e.UnlessCausedBy(failure, doctor.DNS, doctor.NetworkManager)
	}
	if err := e.Need(doctor.Hub); err != nil {
		return err
	}
	if c.hub.ahead > maxClockError { // The hub ignores a handshake that is dated before the last.
		return e.Need(doctor.Clock)
	}
	if err := e.Need(doctor.Lease); err != nil {
		return e.UnlessCausedBy(err, doctor.NetworkManager)
	}
	return e.UnlessCausedBy(failure, doctor.NetworkManager)
}

func (c *tunnelChecks) checkMTU(e doctor.Exam) (string, error) {
	largest, err := pathprobe.Largest(e, c.path.Server, c.path.MTU, nil)
	c.echoes = largest > 0
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "", doctor.Skip("no time was left")
	case err != nil:
		return "", doctor.Warn(fmt.Errorf("cannot probe the path: %w", err))
	case largest == 0:
		return "not measured, since the server answers no echo", nil
	case largest < c.path.MTU:
		return "", network.TooNarrow(c.answering, largest)
	default:
		return fmt.Sprintf("%d-byte packets cross", largest), nil
	}
}
