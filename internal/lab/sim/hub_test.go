package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	role      = "arn:aws:iam::123456789012:role/worker"
	reapAfter = 5 * time.Minute
)

var (
	// tunnel is small, so that addresses are leased again and again.
	tunnel   = netip.MustParsePrefix("10.207.0.1/27")
	endpoint = netip.MustParseAddrPort("198.51.100.1:51820")

	errNoHub    = errors.New("no answer from the hub")
	errNoAPI    = errors.New("the API is away")
	errNoQuorum = errors.New("the hub has no quorum")
)

// hub makes the calls to the registry that packages api and control make.
type hub struct {
	w       *world
	name    string
	address netip.Addr
	place   int
	// records are its copy, and saved what a power cut would leave of that.
	records, saved registry.Records
	// leases are those of the copy as the round began.
	leases []registry.Lease
	// These count the faults that keep away its process, its uplink, its power, the other hubs, and its k3s.
	stops, cuts, off, apart, k3sDown int
	started, spoke                   time.Time
	// saw says that its last round was whole.
	saw     bool
	live    map[protocol.Fingerprint]registry.Liveness
	orphans map[string]registry.Liveness
	hearsay registry.Hearsay
	// peers are the kernel's, and so outlive the process.
	peers map[protocol.Fingerprint]*peer
}

type applicant = registry.Applicant

type peer struct {
	address   netip.Addr
	received  int64
	handshake time.Time
}

type backup struct {
	made    time.Time
	records registry.Records
	nodes   map[string]*node
	banned  map[protocol.Fingerprint]bool
}

func (w *world) found(count int) {
	w.records.Roles = w.records.Roles.With(role, true)
	for i, address := 0, tunnel.Addr(); i < count; i, address = i+1, address.Next() {
		h := &hub{w: w, name: fmt.Sprint("hub", i), address: address, place: i, peers: map[protocol.Fingerprint]*peer{}}
		w.hubs = append(w.hubs, h)
		if count > 1 {
			profile := registry.Profile{PublicKey: h.name}
			w.records = w.records.WithHub(registry.Hub{Name: h.name, Address: address, Profile: profile})
		}
	}
	if w.several() && w.IntN(2) == 0 { // Once all addresses have been used, all hubs reach for the same one.
		for address := tunnel.Addr(); tunnel.Contains(address); address = address.Next() {
			w.records.Freed = w.records.Freed.With(address.String(), uint64(address.As4()[3]))
		}
	}
	w.reaper, w.words = w.hubs[0], registry.Hearsay{}
	for _, h := range w.hubs {
		h.records, h.saved = w.records, w.records
		h.restart()
	}
}

func (h *hub) runs() bool { return h.stops+h.off == 0 }

func (h *hub) restart() {
	h.started, h.live, h.orphans = h.w.now, map[protocol.Fingerprint]registry.Liveness{}, nil
	h.saw, h.hearsay = false, nil
	h.sync()
}

func (h *hub) liveness(l registry.Lease) registry.Liveness {
	if v, found := h.live[l.Key]; found {
		return v
	}
	return registry.NewLiveness(l)
}

func (w *world) invite(ephemeral bool) string {
	made := protocol.NewInvite()
	w.records.Invites = w.records.Invites.With(made.ID,
		registry.Invite{ID: made.ID, Hash: made.Hash(), Uses: 1, Ephemeral: ephemeral})
	w.publish()
	return made.Text.Reveal()
}

// publish is the watch, which is over within a step, and before anybody can act on what the operator has changed.
func (w *world) publish() {
	for _, h := range w.hubs {
		if h.runs() {
			h.sync()
		}
	}
}

// amend changes a lease, if the hub can.
func (h *hub) amend(key protocol.Fingerprint, change func(*registry.Lease)) error {
	return h.write(func(r registry.Records) (registry.Records, error) { return r.Amend(key, change), nil })
}

func (h *hub) syncPeers() {
	h.leases = h.leases[:0]
	for key, l := range h.records.Leases.All() {
		h.leases = append(h.leases, l)
		if l.State == registry.Leaving {
			delete(h.peers, key)
		} else if p := h.peers[key]; p != nil {
			p.address = l.Address
		} else {
			h.peers[key] = &peer{address: l.Address}
		}
	}
	maps.DeleteFunc(h.peers, func(key protocol.Fingerprint, _ *peer) bool { return !h.lists(key) })
	maps.DeleteFunc(h.live, func(key protocol.Fingerprint, _ registry.Liveness) bool { return !h.lists(key) })
}

func (h *hub) lists(key protocol.Fingerprint) bool {
	for i := range h.leases {
		if h.leases[i].Key == key {
			return true
		}
	}
	return false
}

func (h *hub) round() {
	w, watched := h.w, time.Duration(0)
	if !h.runs() {
		return
	}
	h.sync()
	h.syncPeers()
	if w.now.Second() == 0 {
		h.saved = h.records
	}
	if h.saw {
		watched = tick
	}
	h.saw = h.hasAPI()
	if !h.saw {
		return
	}
	for _, l := range h.leases {
		if p := h.peers[l.Key]; p != nil {
			h.live[l.Key] = h.liveness(l).Observe(p.handshake, p.received)
		}
	}
	if w.several() {
		h.confer(watched)
	}
	if h == w.reaper {
		h.reap(watched)
		return
	}
	h.orphans = nil
	for _, l := range h.leases {
		h.live[l.Key] = h.live[l.Key].Unjudged(l, watched)
	}
}

func (h *hub) reap(watched time.Duration) {
	w, reach := h.w, registry.FromInternet
	if h.cuts > 0 {
		reach = registry.FromPrivate // Its LAN goes on.
	}
	for _, l := range h.leases {
		key, node := l.Key, w.cluster.node(l.Name)
		if l.State == registry.Leaving {
			h.finishRemoval(l)
			continue
		}
		v := h.live[key]
		seen := l.Seen(node, v.Heard, w.now)
		if !v.Handshake.IsZero() {
			seen.Endpoint = endpoint
		}
		if seen != l {
			_ = h.amend(key, func(l *registry.Lease) { *l = seen })
		}
		if seen.Ephemeral && seen.Owns(node) {
			node.Ephemeral = true
		}
		h.live[key] = v.After(seen, watched, reach)
		if cause, why := registry.Judge(seen, node, h.live[key], reapAfter); cause != "" {
			h.startRemoval(seen, cause, why)
		}
	}
	h.reapOrphans(watched, reach)
}

func (h *hub) reapOrphans(watched time.Duration, reach registry.Reach) {
	before := h.orphans
	h.orphans = nil
	for name, n := range h.w.cluster.nodes {
		if l, found := h.records.StandIn(&n.Node); found {
			if h.orphans == nil {
				h.orphans = map[string]registry.Liveness{}
			}
			h.orphans[n.UID] = before[n.UID].After(l, watched, reach)
			if cause, _ := registry.Judge(l, nil, h.orphans[n.UID], reapAfter); cause != "" {
				m := h.w.machineNamed(name)
				h.w.require(m == nil || !m.permanent(), "no permanent orphan is reaped", name)
				h.w.tally["an orphan is reaped"]++
				delete(h.w.cluster.nodes, name)
			}
		}
	}
}

// startRemoval checks the hub's verdict against what has really become of the machine.
func (h *hub) startRemoval(l registry.Lease, cause registry.Cause, why string) {
	if m := h.w.machineNamed(l.Name); m != nil && m.disk.key == l.Key {
		gone := m.ownSilence >= reapAfter-time.Minute
		justified := map[registry.Cause]bool{
			registry.Reaped:      gone && !m.permanent(),
			registry.Expired:     gone,
			registry.AfterNotice: m.notice == protocol.Terminate || !m.permanent() && m.ownSilence > 0,
			registry.SaidGoodbye: m.notice == protocol.Down,
		}[cause]
		h.w.require(justified, "no live or permanent node is removed without cause", l.Name+", "+why)
	}
	_ = h.write(func(r registry.Records) (registry.Records, error) {
		return r.StartRemoval(l.Key, cause, why, false), nil
	})
}

func (h *hub) finishRemoval(l registry.Lease) {
	if l.Owns(h.w.cluster.node(l.Name)) {
		delete(h.w.cluster.nodes, l.Name)
	}
	_ = h.write(func(r registry.Records) (registry.Records, error) {
		return r.FinishRemoval(l.Key, time.Time{}, h.w.now), nil
	})
	delete(h.live, l.Key)
	delete(h.peers, l.Key)
	h.w.note("removed: "+string(l.Cause), l.Name)
}

// enrol takes whether the applicant has shown a kubelet's certificate that holds.
func (h *hub) enrol(a registry.Applicant, kubelet bool) (registry.Lease, error) {
	w := h.w
	l, err := h.records.Renew(a)
	if errors.Is(err, registry.ErrUnknown) {
		return h.admit(a, kubelet)
	}
	if err != nil {
		return l, err
	}
	if pool := h.pool(); h.hasAPI() && h.records.Gap.Open(w.now) && pool.Displaced(l) {
		err = h.write(func(r registry.Records) (registry.Records, error) { return r.Readdress(l.Key, pool) })
		l, _ = h.records.Leases.Get(l.Key)
		w.note("moved to another address", l.Name)
	}
	h.live[l.Key] = h.liveness(l).Called(l)
	h.syncPeers()
	return l, err
}

func (h *hub) pool() registry.Pool {
	return registry.Pool{Own: netip.PrefixFrom(h.address, tunnel.Bits()), Nodes: h.w.cluster.list()}
}

// replace takes a name from a key whose tunnel is dead on every hub.
func (h *hub) replace(rival registry.Lease) error {
	v := h.liveness(rival)
	if v.Elsewhere {
		v.Handshake = h.w.now
	}
	return h.write(func(r registry.Records) (registry.Records, error) {
		return r.Replace(rival, v.Handshake, h.started, h.w.now)
	})
}

func (h *hub) admit(a registry.Applicant, kubelet bool) (none registry.Lease, _ error) {
	w, node := h.w, h.w.cluster.node(a.Name)
	if !h.current() {
		w.tally["refused without a quorum"]++
		return none, errNoQuorum
	}
	if !h.hasAPI() {
		return none, errNoAPI
	}
	a.Orphan = kubelet && node != nil && h.records.Orphaned(node, w.now)
	right, _, err := h.records.RightOf(a, w.now)
	if right == registry.ByRole {
		a.Role = role
	}
	rival, found, rivalErr := h.records.Rival(a)
	err = cmp.Or(err, rivalErr)
	switch {
	case err != nil:
		return none, err
	case found && rival.State != registry.Leaving:
		err = h.replace(rival)
		if err != nil {
			return none, err
		}
		rival, _ = h.records.Leases.Get(rival.Key)
		h.finishRemoval(rival)
	case found:
		h.finishRemoval(rival)
	case node != nil && a.Role == "" && !a.Orphan:
		return none, registry.NameTaken(a.Name)
	}
	right, err = h.claim(a)
	if err != nil {
		return none, err
	}
	l, _ := h.records.Leases.Get(a.Key)
	for name, other := range w.cluster.nodes {
		w.require(name == l.Name || !slices.Contains(other.Addresses, l.Address), "no Node's address is leased", name)
	}
	w.note("admitted by "+string(right), l.Name+" at "+l.Address.String())
	h.syncPeers()
	return l, nil
}

func (h *hub) notice(key protocol.Fingerprint, kind protocol.NoticeKind, bootID string) error {
	l, err := h.records.Member(key)
	err = cmp.Or(err, l.CheckLeaver(bootID))
	if err == nil {
		err = h.amend(key, func(l *registry.Lease) { l.Notice = kind })
	}
	if err == nil {
		l.Notice = kind
		h.live[key] = h.liveness(l).Called(l)
	}
	return err
}
