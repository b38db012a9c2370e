package sim

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/health"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// kind is how a machine joins.
type kind int

const (
	byRole kind = iota
	invitedEphemeral
	invitedPermanent
)

// disk is what a copy carries along.
type disk struct {
	node        state.Node
	enrolment   state.Enrolment
	key         protocol.Fingerprint
	token       token
	invite      string
	certName    string
	certCA      int
	certExpires time.Time
}

// machine makes the calls to packages spec and health that packages join, daemon and leave make.
type machine struct {
	w                *world
	kind             kind
	name             string
	hardware         string
	exitsWithoutNode bool
	disk             disk

	on       bool
	bootID   string
	cuts     int
	links    [severalHubs]link
	notice   protocol.NoticeKind
	address  netip.Addr
	k3s      *agent
	relaying relaying
	// received is the tunnel's counter.
	// ownSilence is how long the machine has been off or cut off since it was last heard.
	received   int64
	ownSilence time.Duration

	// The machine is in an attempt's verify step while absence is set, and has joined while watch is.
	retrying    bool
	nextAttempt time.Time
	absence     *health.Absence
	verifyUntil time.Time
	watch       *health.Watch
	lastError   error
}

func (m *machine) permanent() bool { return m.kind == invitedPermanent }

func (m *machine) instanceID() string {
	if m.kind == byRole {
		return m.name
	}
	return ""
}

func (m *machine) providerID() string { return "aws:///zone/" + m.name }

func (m *machine) boot() {
	m.powerOff()
	m.on = true
	m.bootID = m.w.newID("boot")
	m.retrying = false
	m.nextAttempt = m.w.now
}

func (m *machine) powerOff() {
	m.on = false
	m.k3s = nil
	m.address = netip.Addr{}
	m.absence = nil
	m.watch = nil
	m.lastError = nil
	m.relaying = relaying{}
}

func (m *machine) reaches(h *hub) bool {
	return m.on && m.cuts+m.links[h.place].blocks+h.cuts+h.off == 0
}

// call tries each hub that answers, in any order, until one can serve.
func (m *machine) call(request func(*hub) error) error {
	hubs := m.w.hubs
	first := m.w.IntN(len(hubs))
	err := errNoHub
	for _, h := range slices.Concat(hubs[first:], hubs[:first]) {
		if !m.reaches(h) || !h.runs() {
			continue
		}
		err = request(h)
		if !errors.Is(err, errNoQuorum) && !errors.Is(err, errNoAPI) {
			break
		}
	}
	return err
}

// tunnels reports whether packets pass between the machine and a hub.
func (m *machine) tunnels(h *hub) bool {
	p := h.peers[m.disk.key]
	return m.reaches(h) && p != nil && p.address == m.address
}

func (m *machine) reachesAPI() bool {
	return slices.ContainsFunc(m.w.hubs, func(h *hub) bool { return m.tunnels(h) && h.hasAPI() })
}

func (m *machine) stepTunnel() {
	w := m.w
	for i, h := range w.hubs {
		p := h.peers[m.disk.key]
		// With another address than the hub's record, only handshakes get through.
		m.links[i].heard = p != nil && m.reaches(h) && m.address.IsValid() &&
			(p.address == m.address || w.now.Sub(p.handshake) >= 15*time.Second)
		if m.links[i].heard {
			p.received++
			p.handshake = w.now
			m.received++
		}
	}
	if m.known() {
		m.ownSilence = 0
	} else if !m.on || m.cuts > 0 || m.blocked() {
		m.ownSilence += tick
	}
}

func (m *machine) step() {
	w := m.w
	m.stepTunnel()
	if !m.on {
		return
	}
	m.stepRelay()
	m.stepK3s()
	switch {
	case m.watch != nil:
		if why := m.look(); why != "" {
			m.fail(errors.New(string(why)))
		}
	case m.absence != nil:
		m.verify()
	case !w.now.Before(m.nextAttempt):
		if err := m.attempt(); err != nil {
			m.fail(err)
		}
	}

	lease, _ := w.records.Leases.Get(m.disk.key)
	mustLift := m.watch != nil && lease.Notice != ""
	if m.disk.node.Name == m.name && (m.notice != "" || mustLift) {
		_ = m.call(func(h *hub) error { return h.notice(m.disk.key, m.notice, "") }) // The next step repeats it.
	}
}

func (m *machine) fail(err error) {
	m.watch = nil
	m.absence = nil
	m.retrying = true
	m.lastError = err
	m.nextAttempt = m.w.now.Add(time.Duration(m.w.IntN(30)) * time.Second)
}

// identify sets a copied identity aside, and returns the Spec.
func (m *machine) identify() spec.Spec {
	d := &m.disk
	s, err := spec.Make(spec.Settings{}, spec.Facts{
		Instance: cloud.Instance{ID: m.instanceID()}, Saved: d.node,
		Machine: spec.Machine{Hostname: m.name, Hardware: m.hardware, CertName: d.certName, CertExpires: d.certExpires},
	})
	m.w.require(err == nil && s.Identity.Name == m.name, "a machine has no identity but its own", m.name)
	if s.ClonedFrom != "" {
		*d = disk{}
		m.w.note("a copied identity is set aside", m.name)
	}
	s.Enrolment = d.enrolment
	if d.key == "" {
		d.key = protocol.Fingerprint(m.w.newID("key"))
	}
	d.node = s.KnownAgent().Remember(s.Saved)
	return s
}

func (m *machine) ask(wantsToken bool) error {
	return m.call(func(h *hub) error { return m.askHub(h, wantsToken) })
}

func (m *machine) askHub(h *hub, wantsToken bool) error {
	w := m.w
	d := &m.disk
	a := applicant{Key: d.key, TokenID: w.newID("token"), Request: protocol.Request{
		Name: m.name, InstanceID: m.instanceID(), ProviderID: m.providerID(), WireGuardKey: string(d.key),
		Invite: d.invite, Ephemeral: d.enrolment.Lease != nil && d.enrolment.Lease.Ephemeral,
	}}
	if m.kind == byRole {
		a.Proofs = make([]protocol.Proof, 1)
	}
	wantsToken = wantsToken || !h.records.Leases.Has(d.key)
	l, err := h.enrol(a, d.enrolment.Lease != nil && m.accepted())
	switch {
	case err != nil:
		return err
	case wantsToken && !h.hasAPI():
		return errNoAPI
	case wantsToken:
		d.token = token{ca: w.cluster.ca, expires: w.now.Add(protocol.TokenLife)}
		d.enrolment.TokenExpires = d.token.expires
	}
	d.enrolment.Lease = &protocol.Lease{Address: netip.PrefixFrom(l.Address, tunnel.Bits()), Ephemeral: l.Ephemeral}
	d.invite = ""
	return nil
}

func (m *machine) attempt() error {
	w := m.w
	d := &m.disk
	s := m.identify()
	if need := s.LeaseNeed(m.retrying, w.now); need != spec.UseSaved {
		if err := m.ask(s.NeedsToken(w.now)); err != nil && (need == spec.MustAsk || !errors.Is(err, errNoHub)) {
			return err
		}
	}
	m.address = d.enrolment.Lease.Address.Addr()
	if !m.reachesAPI() {
		return errors.New("no answer from k3s")
	}

	var found spec.Situation
	if d.certName != "" && w.now.Before(d.certExpires) {
		found.Cluster.Rejected = !m.accepted()
		found.Cluster.Registered = m.accepted() && w.cluster.nodes[m.name] != nil
		found.Cluster.Forgotten = !found.Cluster.Registered
	}
	if d.token.ca != w.cluster.ca || !found.Cluster.Registered && !d.token.valid(w) {
		if err := m.ask(true); err != nil {
			return err
		}
	}
	joining := m.k3s != nil && !m.k3s.registered
	same := m.k3s != nil && m.k3s.address == m.address && (!joining || m.k3s.token == d.token)
	found.OtherCA = d.certName != "" && d.certCA != w.cluster.ca
	found.Starting = same && joining && !m.retrying
	switch s.Remedy(found, w.now).Depth {
	case spec.Forget, spec.ClearPods:
		w.require(w.cluster.nodes[m.name] == nil || found.OtherCA, "pods end only with their Node", m.name)
		w.note("k3s forgets its Node", m.name)
		d.certName = ""
		d.certExpires = time.Time{}
		same = false
	case spec.Restart:
		w.note("k3s is restarted", m.name)
		same = false
	case spec.Keep:
	}
	if !same {
		m.k3s = &agent{address: m.address, token: d.token}
	}
	m.absence = &health.Absence{}
	m.verifyUntil = w.now.Add(3 * time.Minute)
	return nil
}

func (m *machine) readNode() (*kube.Node, health.Reading) {
	if !m.reachesAPI() || !m.accepted() {
		return nil, health.Failed
	}
	if node := m.w.cluster.node(m.name); node != nil {
		return node, health.Present
	}
	return nil, health.Absent
}

func (m *machine) verify() {
	node, reading := m.readNode()
	switch {
	case node != nil && node.Ready && node.BootID == m.bootID && m.k3s.registered:
		m.absence = nil
		m.retrying = false
		m.lastError = nil
		m.watch = health.Start(m.received, m.name, m.disk.certExpires, m.w.now)
	case m.absence.Lasts(node != nil, reading == health.Absent, m.w.now), m.w.now.After(m.verifyUntil):
		m.fail(errors.New("no Node"))
	}
}

func (m *machine) look() health.Reason {
	if why, _ := m.watch.SawTunnel(m.received); why != "" {
		return why
	}
	if m.watch.WantsNode() {
		_, reading := m.readNode()
		if why := m.watch.SawNode(reading); why != "" {
			return why
		}
	}
	if m.watch.WantsSurvey() {
		return m.watch.SawCertificate(m.name, m.disk.certExpires, m.w.now)
	}
	return ""
}

// beginDown returns whether `wgjoin down` takes the Node for its own, and has told the hub.
func (m *machine) beginDown() bool {
	here := spec.Here{InstanceID: m.instanceID(), Hardware: m.hardware}
	if here.Doubt(m.disk.node) != "" {
		return false
	}
	return m.call(func(h *hub) error { return h.notice(m.disk.key, protocol.Down, m.bootID) }) == nil
}
