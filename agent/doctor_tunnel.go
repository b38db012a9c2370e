package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/wireguard"
)

// The checks of the way to the server.

// maxClockError is well below the 15 minutes that STS and a bootstrap token allow.
const maxClockError = 2 * time.Minute

var errStatic = doctor.Skip("a static join has no hub")

func (p *patient) checkDNS(ctx context.Context, _ *doctor.Exam) (string, error) {
	if !p.config.enrols() {
		return doctor.CheckNames(ctx, append(p.access.tunnel.Hosts(), p.access.server.Hostname())...)
	}
	host, _, _ := net.SplitHostPort(p.config.hub.address) // The settings have checked its form.
	if p.access.tunnel == nil {
		return doctor.CheckNames(ctx, host)
	}
	return doctor.CheckNames(ctx, append(p.access.tunnel.Hosts(), host)...)
}

func (p *patient) checkHub(ctx context.Context, _ *doctor.Exam) (_ string, err error) {
	if !p.config.enrols() {
		return "", errStatic
	}
	keys := p.enrolled.Keys
	if !keys.Whole() {
		keys = protocol.NewKeys()
	}
	client := protocol.NewClient(p.config.hub.address, p.config.hub.fingerprints, keys)
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, doctor.AnswerLimit)
	defer cancel()
	p.hubStatus, err = client.Status(ctx)
	p.hubAhead = time.Until(p.hubStatus.Time)
	return p.config.hub.address + " answers over TCP, with the right key", err
}

func (p *patient) checkClock(ctx context.Context, e *doctor.Exam) (string, error) {
	var ahead time.Duration
	if e.Need(doctor.Hub) == nil {
		ahead = p.hubAhead
	} else if err := e.Need(doctor.Server); err != nil {
		return "", err
	} else {
		client := kube.New(p.access.server, kube.Credentials{})
		defer client.Close()
		_, date, err := client.CACerts(ctx)
		if err != nil {
			return "", doctor.Skip("the server does not tell its time")
		}
		ahead = time.Until(date)
	}
	if ahead.Abs() <= maxClockError {
		return "agrees with the server's", nil
	}
	return "", &fault.Error{
		What: fmt.Sprintf("this machine's clock is %s %s the server's", ahead.Abs().Round(time.Minute), map[bool]string{true: "behind", false: "ahead of"}[ahead > 0]),
		Why:  "certificates, proofs of a role and WireGuard's handshakes all depend on it",
		Fix:  "on the machine whose `date` is wrong, run: timedatectl set-ntp true",
	}
}

func (p *patient) checkLease(_ context.Context, e *doctor.Exam) (string, error) {
	refusal := p.hubStatus.Refusal
	switch {
	case refusal == nil && p.enrolled.Lease != nil:
		return p.enrolled.Lease.Address.String(), nil
	case refusal != nil && refusal.Code == protocol.Removed:
		return "", refusal
	}
	none := &fault.Error{What: "the hub holds no lease for this machine, which has not enrolled yet or was reaped", Fix: "wgjoin.service asks for one; follow it with: wgjoin up"}
	return "", e.Unless(cmp.Or[error](p.lastError(progress.Credentials), none), doctor.Service, doctor.Clock)
}

// tunnelOverlap returns the clash of the tunnel's or the lease's ranges with a local network.
func (p *patient) tunnelOverlap() error {
	if link, _ := wireguard.Inspect(p.config.link, netip.Addr{}); !link.Foreign {
		tunnel := p.tunnel()
		if err := tunnel.Check(p.access.tunnel); err != nil {
			return err
		}
	}
	if lease := p.enrolled.Lease; lease != nil {
		return k3s.CheckRanges(lease.PodRanges, lease.ServiceRanges, p.config.link)
	}
	return nil
}

// needLease skips a check of the tunnel while the hub has yet to say what that is.
func (p *patient) needLease(e *doctor.Exam) error {
	if p.access.tunnel != nil {
		return nil
	}
	return cmp.Or(e.Need(doctor.Hub, doctor.Lease), doctor.Skip("there is no lease yet"))
}

func (p *patient) checkRanges(ctx context.Context, e *doctor.Exam) (string, error) {
	if err := p.needLease(e); err != nil {
		return "", err
	}
	if err := p.tunnelOverlap(); err != nil {
		return "", err
	}
	const fine = "no local network overlaps the tunnel's range"
	if lease := p.enrolled.Lease; lease != nil {
		p.services = lease.ServiceRanges
		return fine + " or the cluster's", nil
	}
	reader := p.nodeReader()
	defer reader.close()
	if e.Need(doctor.Token) != nil || reader.connect() != nil {
		return fine, nil
	}
	pods, services, err := reader.client.Ranges(ctx)
	if p.services = services; err != nil {
		return fine, nil //nolint:nilerr // The part that needs no server has passed.
	}
	return fine + " or the cluster's", k3s.CheckRanges(pods, services, p.config.link)
}

func (p *patient) checkManagers(context.Context, *doctor.Exam) (string, error) {
	if link, _ := wireguard.Inspect(p.config.link, netip.Addr{}); link.Foreign {
		return "", doctor.Skip(p.config.link + " is not wgjoin's")
	}
	return doctor.CheckManagers(p.config.link)
}

func (p *patient) checkLink(ctx context.Context, e *doctor.Exam) (_ string, err error) {
	if err := p.needLease(e); err != nil {
		return "", err
	}
	if p.link, err = wireguard.Inspect(p.config.link, netip.Addr{}); err == nil && !p.link.Running {
		err = cmp.Or[error](p.lastError(progress.Tunnel), errLinkDown(p.config.link))
	}
	if tunnel := p.tunnel(); err == nil && p.link.Foreign {
		err = tunnel.Check(p.access.tunnel)
	}
	if err == nil {
		err = p.findServer(ctx)
	}
	if err != nil && p.tunnelOverlap() != nil {
		return "", doctor.Skip("since ranges failed")
	} else if err != nil {
		return "", e.Unless(err, doctor.Service, doctor.NetworkManager, doctor.DNS)
	}
	return p.describeLink(), nil
}

func (p *patient) checkHandshake(ctx context.Context, e *doctor.Exam) (string, error) {
	before, err := wireguard.Inspect(p.config.link, p.serverIP)
	link := before
	ctx, cancel := context.WithTimeout(ctx, doctor.AnswerLimit)
	defer cancel()
	for err == nil && link.Received <= before.Received {
		if pathprobe.Knock(p.serverIP); !retry.Sleep(ctx, 100*time.Millisecond) {
			return "", p.explainSilence(link, e)
		}
		link, err = wireguard.Inspect(p.config.link, p.serverIP)
	}
	p.endpoint = link.Endpoint
	return "packets come back from " + link.Endpoint.String(), err
}

func (p *patient) explainSilence(link wireguard.Status, e *doctor.Exam) error {
	failure := noHandshake(link, p.config.enrols())
	if link.Alive(time.Now()) {
		failure.What = "nothing comes back from " + link.Endpoint.String()
		failure.Why += "; or else the server drops all that arrives on its end of the tunnel"
	}
	if p.tunnelOverlap() != nil {
		return doctor.Skip("since ranges failed")
	}
	if !p.config.enrols() {
		return e.Unless(failure, doctor.DNS, doctor.NetworkManager)
	}
	if err := e.Need(doctor.Hub); err != nil {
		return err
	}
	if p.hubAhead > maxClockError { // The hub ignores a handshake that is dated before the last.
		return e.Need(doctor.Clock)
	}
	return e.Unless(cmp.Or[error](e.Need(doctor.Lease), failure), doctor.NetworkManager)
}

func (p *patient) checkMTU(ctx context.Context, _ *doctor.Exam) (string, error) {
	largest, err := pathprobe.Largest(ctx, p.serverIP, p.link.MTU, nil)
	switch p.echoes = largest > 0; {
	case errors.Is(err, context.DeadlineExceeded):
		return "", doctor.Skip("no time was left")
	case err != nil:
		return "", doctor.Warn(fmt.Errorf("cannot probe the path: %w", err))
	case largest == 0:
		return "not measured, since the server answers no echo", nil
	case largest < p.link.MTU:
		link := p.link
		link.Endpoint = p.endpoint
		return "", narrowPath(link, largest)
	}
	return fmt.Sprintf("%d-byte packets cross", largest), nil
}
