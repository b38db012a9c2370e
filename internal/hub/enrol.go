package hub

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/secret"
)

// known returns the member with this key, or nil, and fails for one that is on its way out. The caller holds mu.
func (h *hub) known(key protocol.Fingerprint) (*member, error) {
	if err := h.checkBans(lease{Key: key}); err != nil {
		return nil, err
	}
	m := h.members.byKey[key]
	if m != nil && m.State == report.Leaving {
		return nil, &fault.Error{Code: protocol.Unavailable, What: "the hub is still removing this machine's last Node"}
	}
	return m, nil
}

func (h *hub) checkKnown(m *member, request protocol.Request) error {
	if m.Name != request.Name || m.WireGuardKey != request.WireGuardKey {
		return refuse(protocol.WrongIdentity, "this machine is enrolled as "+m.Name+", and cannot change its name or key", "run `wgjoin down`, and join again")
	}
	return nil
}

func linkDown(err error) error {
	return &fault.Error{Code: protocol.Unavailable, What: "the hub's end of the tunnel is down", Why: err.Error(), Fix: "see on the hub: journalctl -u wgjoin-hub"}
}

// enrol replies only once lease, peer and token exist: a handshake that comes before its peer costs 5 s.
func (h *hub) enrol(ctx context.Context, who caller, request protocol.Request) (protocol.Reply, error) {
	if err := checkRequest(request); err != nil {
		return protocol.Reply{}, h.countRefusal(err)
	}
	h.mu.Lock()
	m, err := h.known(who.key)
	if m != nil {
		m.called()
		err = h.checkKnown(m, request)
	}
	h.mu.Unlock()
	if m == nil && err == nil {
		m, err = h.admit(ctx, who, request)
		request.WantsToken = true
	}
	var reply protocol.Reply
	if err == nil {
		reply, err = h.equip(ctx, m, request)
	}
	if err != nil {
		return protocol.Reply{}, h.countRefusal(h.refused(who, request.Name, err))
	}
	h.limits.pace(ctx)
	return reply, nil
}

// refused notes why. A source that fails too often is told only to slow down, and leaves no trace.
func (h *hub) refused(who caller, name string, err error) error {
	failure := fault.From(err)
	if failure.Code == protocol.UnknownKey {
		// This only asks for a proof. If it counted, a group that the hub has forgotten could never get as far as giving one.
		return failure
	}
	if failure.Code == protocol.SlowDown || failure.Code != protocol.Unavailable && !h.limits.failed(who.source, time.Now()) {
		return errSlowDown
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	why := printable(failure.What, 200)
	if m := h.members.byKey[who.key]; m != nil {
		if m.State != report.Leaving {
			m.Error, m.dirty = why, true
		}
	} else if h.remember(report.Member{Name: name, State: report.Refused, Error: why}) {
		h.log.Warn("refused", "node", name, "from", who.source, "why", why, "detail", failure.Why)
	}
	return failure
}

func (h *hub) equip(ctx context.Context, m *member, request protocol.Request) (protocol.Reply, error) {
	m.api.Lock()
	defer m.api.Unlock()
	h.mu.Lock()
	_, err := h.known(m.Key)
	if err == nil && h.members.byKey[m.Key] != m {
		err = errUnknown
	}
	if err == nil {
		if request.Stalled {
			_ = h.device.change(m.removal()) // The next change reports a link that is down.
		}
		if err = h.device.change(m.peer()); err != nil {
			err = linkDown(err)
		}
	}
	if err == nil && request.WantsToken && !m.TokenLive {
		err = h.update(m, func(l *lease) { l.TokenLive = true })
	}
	l, version := m.lease, h.version
	h.mu.Unlock()
	if err != nil {
		return protocol.Reply{}, err
	}

	client, ca, err := h.cluster.Client()
	if err != nil {
		return protocol.Reply{}, clusterDown(err)
	}
	c := h.config
	reply := protocol.Reply{Lease: protocol.Lease{
		Address: netip.PrefixFrom(l.Address, c.Address.Bits()), MTU: c.MTU, Hubs: []string{c.Endpoint()},
		Peers:  []protocol.Peer{{PublicKey: h.identity.PublicKey(), Endpoint: c.Endpoint(), AllowedIPs: []netip.Prefix{c.Address.Masked()}}},
		Server: "https://" + net.JoinHostPort(c.Address.Addr().String(), strconv.Itoa(c.APIPort)),
		CA:     string(ca), K3sVersion: version, PodRanges: c.PodRanges, ServiceRanges: c.ServiceRanges,
	}}
	if !request.WantsToken {
		return reply, nil
	}
	if version == "" { // k3s has only just started.
		reply.Lease.K3sVersion = h.learnVersion(ctx, client)
	}
	// A young token is given again, so that a request which its node gave up on cannot void the one that it uses.
	if time.Until(m.tokenExpires) < protocol.TokenLife/2 {
		m.token, m.tokenExpires = l.TokenID+"."+strings.ToLower(rand.Text()[:16]), time.Now().Add(protocol.TokenLife)
	}
	if err := client.PutToken(ctx, secret.New(m.token), l.Name, m.tokenExpires); err != nil {
		return protocol.Reply{}, clusterDown(err)
	}
	reply.Token, reply.TokenSeconds = "K10"+kube.HashCA(ca)+"::"+m.token, int(time.Until(m.tokenExpires).Seconds())
	return reply, nil
}

func (h *hub) learnVersion(ctx context.Context, client *kube.Client) string {
	version, err := client.GitVersion(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		h.version = version
	}
	return h.version
}

var errUnknown = refuse(protocol.UnknownKey, "the hub does not know this machine", "")

// member returns the caller's own entry.
func (h *hub) member(who caller) (*member, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m, err := h.known(who.key)
	if m != nil {
		m.called()
	} else if err == nil {
		err = errUnknown
	}
	return m, err
}

func (h *hub) status(_ context.Context, who caller, _ struct{}) (protocol.Status, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	status := protocol.Status{Time: time.Now().UTC()}
	if m, err := h.known(who.key); m == nil {
		status.Refusal = fault.From(cmp.Or(err, errUnknown))
	}
	return status, nil
}
