package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/wireguard"
)

// The checks of the way to the server.

// maxClockError is well below the 15 minutes that STS and a bootstrap token allow.
const maxClockError = 2 * time.Minute

func (f *found) checkDNS(e doctor.Exam) (string, error) {
	if len(f.Hubs) > 1 || f.hubs != nil {
		return f.checkHubNames(e)
	}
	hub := cmp.Or(f.Hubs...)
	name, _, _ := net.SplitHostPort(hub) // The settings have checked its form.
	if !f.Enrols() {
		name = f.Access.Server.Hostname()
	}
	needed, others := []string{name}, []string(nil)
	if moved := f.Access.Lease.Version().Endpoint; moved != "" && moved != hub && f.Enrolment.IsWith(f.Hubs) {
		needed, others = nil, needed // The lease's address is asked first.
	}
	server, err := netip.ParseAddr(cmp.Or(f.Access.Server, &url.URL{}).Hostname())
	for _, peer := range cmp.Or(f.Access.Link, &netmap.NetMap{}).Peers {
		if host, _, _ := net.SplitHostPort(peer.Endpoint); host != "" && (err != nil || peer.Reaches(server)) {
			needed = append(needed, host)
		} else if host != "" {
			others = append(others, host)
		}
	}
	detail, err := doctor.CheckNames(e, needed...)
	if err != nil {
		return "", err
	}
	if _, err := doctor.CheckNames(e, others...); err != nil {
		return "", doctor.Warn(err)
	}
	return detail, nil
}

func (f *found) checkHub(e doctor.Exam) (_ string, err error) {
	if !f.Enrols() {
		return "", doctor.Skip("a static join has no hub")
	}
	enrolment := f.Enrolment.At(f.Hubs, f.Fingerprints)
	if !enrolment.Keys.Whole() {
		enrolment.Keys = protocol.NewKeys()
	}
	ctx, cancel := context.WithTimeout(e, doctor.AnswerLimit)
	defer cancel()
	eachHub := f.askEachHub(ctx, enrolment)
	client := enrolment.Client(f.Saved, "")
	defer client.Close()
	f.hubStatus, err = protocol.StatusRoute.Post(ctx, client, struct{}{})
	f.hubAhead = time.Until(f.hubStatus.Time)
	if err == nil && eachHub != nil {
		return eachHub()
	}
	return protocol.OneOf(f.Hubs) + " answers over TCP, with the right key", err
}

func (f *found) checkClock(e doctor.Exam) (string, error) {
	var ahead time.Duration
	if e.Need(doctor.Hub) == nil {
		ahead = f.hubAhead
	} else if err := e.Need(doctor.Server); err != nil {
		return "", err
	} else {
		_, date, err := kube.CACerts(e, f.Access.Server)
		ahead = time.Until(date)
		if err != nil {
			return "", doctor.Skip("the server does not tell its time")
		}
	}
	if ahead.Abs() <= maxClockError {
		return "agrees with the server's", nil
	}
	side := map[bool]string{true: "behind", false: "ahead of"}[ahead > 0]
	return "", &fault.Error{
		What: fmt.Sprintf("this machine's clock is %s %s the server's", ahead.Abs().Round(time.Minute), side),
		Why:  "certificates, proofs of a role and WireGuard's handshakes all depend on it",
		Fix:  "on the machine whose `date` is wrong, run: timedatectl set-ntp true",
	}
}

func (f *found) checkLease(e doctor.Exam) (string, error) {
	refusal := f.hubStatus.Refusal
	if refusal == nil && f.Access.Lease != nil {
		return f.Access.Lease.Address.String(), nil
	}
	if refusal != nil && refusal.Code == protocol.Removed {
		return "", refusal
	}
	if refusal != nil && refusal.Code == protocol.NoQuorum {
		return "", doctor.Warn(refusal)
	}
	none := fault.New("the hub holds no lease for this machine, which has not enrolled yet or was reaped",
		"wgjoin.service asks for one; follow it with: wgjoin up")
	return "", e.Unless(f.lastError(progress.Credentials, none), doctor.Service, doctor.Clock)
}

// overlap returns the clash of the tunnel's or the lease's ranges with a local network.
func (f *found) overlap() (err error) {
	if link, _ := wireguard.Inspect(f.Interface, netip.Addr{}); !link.Foreign {
		err = network.Check(f.Spec)
	}
	if err == nil {
		return k3s.CheckRanges(f.Access.Network, f.Interface, f.Machine.K3sHasRun)
	}
	return err
}

// needLease skips a check of the tunnel while the hub has yet to say what that is.
func (f *found) needLease(e doctor.Exam) error {
	if f.Access.Link != nil {
		return nil
	}
	return cmp.Or(e.Need(doctor.Hub, doctor.Lease), doctor.Skip("there is no lease yet"))
}

func (f *found) checkRanges(e doctor.Exam) (string, error) {
	const fine = "no local network overlaps the tunnel's range"
	err := f.needLease(e)
	if err != nil {
		return "", err
	}
	if err := f.overlap(); err != nil {
		return "", err
	}
	s := f.Spec
	f.network = s.Access.Network
	if e.Need(doctor.MTU) == nil && f.meetServer(e) == nil {
		body, err := f.serving.Preflight().AgentConfig(e, f.cluster)
		if told, parseErr := kube.ParsePodNetwork(body); err == nil && parseErr == nil {
			f.network = told
		}
	}
	s.Access.Network = f.network
	if len(f.network.Pods) == 0 {
		return fine, nil // The part that needs no server has passed.
	}
	return fine + " or the cluster's",
		cmp.Or(s.CheckNetwork(f.path.MTU), k3s.CheckRanges(f.network, f.Interface, f.Machine.K3sHasRun))
}

func (f *found) checkManagers(doctor.Exam) (string, error) {
	link, _ := wireguard.Inspect(f.Interface, netip.Addr{})
	return doctor.CheckManagers(f.Interface, link.Foreign)
}

func (f *found) checkLink(e doctor.Exam) (string, error) {
	if err := f.needLease(e); err != nil {
		return "", err
	}
	link, err := wireguard.Inspect(f.Interface, netip.Addr{})
	if err == nil && !link.Running {
		err = f.lastError(progress.Tunnel, network.LinkDown(f.Interface))
	} else if err == nil && link.Foreign {
		err = network.Check(f.Spec)
	}
	if err == nil {
		f.path, err = network.FindPath(e, f.Spec)
	}
	if err == nil {
		return network.Describe(f.Spec, link), nil
	}
	if f.overlap() != nil {
		return "", doctor.Skip("since ranges failed")
	}
	return "", e.Unless(err, doctor.Service, doctor.NetworkManager, doctor.DNS)
}

func (f *found) checkHandshake(e doctor.Exam) (_ string, err error) {
	ctx, cancel := context.WithTimeout(e, doctor.AnswerLimit)
	defer cancel()
	link := f.path.Status
	for err == nil && link.Received <= f.path.Received {
		pathprobe.Knock(f.path.Server)
		if !retry.Sleep(ctx, 100*time.Millisecond) {
			return "", f.explainSilence(e, link)
		}
		link, err = wireguard.Inspect(f.Interface, f.path.Server)
	}
	if err == nil && !f.isHeard(e, link) {
		return "", f.explainSilence(e, link)
	}
	f.endpoint = link.Endpoint
	return "packets come back from " + link.Endpoint.String(), err
}

// isHeard tells an answer from what the server sends unasked, which still arrives when only our packets are blocked.
func (f *found) isHeard(e doctor.Exam, link wireguard.Status) bool {
	ctx, cancel := context.WithTimeout(e, doctor.AnswerLimit)
	defer cancel()
	return link.Handshake.After(f.path.Handshake) ||
		pathprobe.Answers(ctx, f.path.Server, cmp.Or(f.Access.Server.Port(), "443"))
}

func (f *found) explainSilence(e doctor.Exam, link wireguard.Status) error {
	failure := network.NoHandshake(link, f.Enrols())
	if link.Alive(time.Now()) {
		failure.What = "nothing comes back from " + link.Endpoint.String()
		failure.Why += "; or else the server drops all that arrives on its end of the tunnel"
	}
	switch {
	case f.overlap() != nil:
		return doctor.Skip("since ranges failed")
	case !f.Enrols():
		return e.Unless(failure, doctor.DNS, doctor.NetworkManager)
	case e.Need(doctor.Hub) != nil:
		return e.Need(doctor.Hub)
	case f.hubAhead > maxClockError: // The hub ignores a handshake that is dated before the last.
		return e.Need(doctor.Clock)
	}
	return e.Unless(cmp.Or[error](e.Need(doctor.Lease), failure), doctor.NetworkManager)
}

func (f *found) checkMTU(e doctor.Exam) (string, error) {
	path := f.path
	largest, err := pathprobe.Largest(e, path.Server, path.MTU, nil)
	f.echoes, path.Endpoint = largest > 0, f.endpoint
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "", doctor.Skip("no time was left")
	case err != nil:
		return "", doctor.Warn(fmt.Errorf("cannot probe the path: %w", err))
	case largest == 0:
		return "not measured, since the server answers no echo", nil
	case largest < path.MTU:
		return "", path.TooNarrow(largest)
	}
	return fmt.Sprintf("%d-byte packets cross", largest), nil
}
