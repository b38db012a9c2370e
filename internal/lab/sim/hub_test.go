package sim

import (
	"cmp"
	"errors"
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

	errNoHub = errors.New("no answer from the hub")
	errNoAPI = errors.New("the API is away")
)

// hub makes the calls to the registry that packages api and control make.
type hub struct {
	w       *world
	records registry.Records
	// stops and cuts count the faults that keep its process, and its uplink, away.
	stops, cuts int
	started     time.Time
	live        map[protocol.Fingerprint]registry.Liveness
	orphans     map[string]registry.Liveness
	// peers are the kernel's, and so outlive the process.
	peers  map[protocol.Fingerprint]*peer
	backup *backup
}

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

func (h *hub) init(w *world) {
	h.w, h.peers = w, map[protocol.Fingerprint]*peer{}
	h.records.Roles = h.records.Roles.With(role, true)
	h.restart()
}

func (h *hub) restart() {
	h.started, h.live, h.orphans = h.w.now, map[protocol.Fingerprint]registry.Liveness{}, nil
}

func (h *hub) liveness(l registry.Lease) registry.Liveness {
	if v, found := h.live[l.Key]; found {
		return v
	}
	return registry.NewLiveness(l)
}

func (h *hub) invite(ephemeral bool) string {
	made := protocol.NewInvite()
	h.records.Invites = h.records.Invites.With(made.ID,
		registry.Invite{ID: made.ID, Hash: made.Hash(), Uses: 1, Ephemeral: ephemeral})
	return made.Text.Reveal()
}

func (h *hub) syncPeers() {
	maps.DeleteFunc(h.peers, func(key protocol.Fingerprint, _ *peer) bool {
		l, found := h.records.Leases.Get(key)
		return !found || l.State == registry.Leaving
	})
	for key, l := range h.records.Leases.All() {
		if l.State != registry.Leaving {
			h.peers[key] = cmp.Or(h.peers[key], &peer{})
			h.peers[key].address = l.Address
		}
	}
}

func (h *hub) round() {
	w, reach := h.w, registry.FromInternet
	if h.stops > 0 {
		return
	} else if h.syncPeers(); !w.cluster.up() {
		return
	} else if h.cuts > 0 {
		reach = registry.FromPrivate // Its LAN goes on.
	}
	for key, l := range h.records.Leases.All() {
		node := w.cluster.node(l.Name)
		if l.State == registry.Leaving {
			h.finishRemoval(l)
			continue
		}
		v := h.liveness(l).Observe(h.peers[key].handshake, h.peers[key].received)
		seen := l.Seen(node, v.Heard, w.now)
		if !v.Handshake.IsZero() {
			seen.Endpoint = endpoint
		}
		if seen != l {
			h.records = h.records.Amend(key, func(l *registry.Lease) { *l = seen })
		}
		if seen.Ephemeral && seen.Owns(node) {
			node.Ephemeral = true
		}
		h.live[key] = v.After(seen, tick, reach)
		if cause, why := registry.Judge(seen, node, h.live[key], reapAfter); cause != "" {
			h.startRemoval(seen, cause, why)
		}
	}
	h.reapOrphans(reach)
}

func (h *hub) reapOrphans(reach registry.Reach) {
	before := h.orphans
	h.orphans = nil
	for name, n := range h.w.cluster.nodes {
		if l, found := h.records.StandIn(&n.Node); found {
			if h.orphans == nil {
				h.orphans = map[string]registry.Liveness{}
			}
			h.orphans[n.UID] = before[n.UID].After(l, tick, reach)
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
	h.records = h.records.StartRemoval(l.Key, cause, why, false)
}

func (h *hub) finishRemoval(l registry.Lease) {
	if l.Owns(h.w.cluster.node(l.Name)) {
		delete(h.w.cluster.nodes, l.Name)
	}
	h.records = h.records.FinishRemoval(l.Key, time.Time{}, h.w.now)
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
	} else if err != nil {
		return l, err
	}
	if pool := h.pool(); w.cluster.up() && h.records.Gap.Open(w.now) && pool.Displaced(l) {
		h.records, err = h.records.Readdress(l.Key, pool)
		l, _ = h.records.Leases.Get(l.Key)
		w.note("moved to another address", l.Name)
	}
	h.live[l.Key] = h.liveness(l).Called(l)
	h.syncPeers()
	return l, err
}

func (h *hub) pool() registry.Pool { return registry.Pool{Own: tunnel, Nodes: h.w.cluster.list()} }

func (h *hub) admit(a registry.Applicant, kubelet bool) (none registry.Lease, _ error) {
	w, node := h.w, h.w.cluster.node(a.Name)
	if !w.cluster.up() {
		return none, errNoAPI
	}
	a.Orphan = kubelet && node != nil && h.records.Orphaned(node, w.now)
	right, _, err := h.records.RightOf(a, w.now)
	if right == registry.ByRole {
		a.Role = role
	}
	rival, found, rivalErr := h.records.Rival(a)
	switch err = cmp.Or(err, rivalErr); {
	case err != nil:
		return none, err
	case found && rival.State != registry.Leaving:
		if h.records, err = h.records.Replace(rival, h.liveness(rival).Handshake, h.started, w.now); err != nil {
			return none, err
		}
		rival, _ = h.records.Leases.Get(rival.Key)
		h.finishRemoval(rival)
	case found:
		h.finishRemoval(rival)
	case node != nil && a.Role == "" && !a.Orphan:
		return none, registry.NameTaken(a.Name)
	}
	if h.records, right, err = h.records.Admit(a, h.pool(), w.now); err != nil {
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
	if err = cmp.Or(err, l.CheckLeaver(bootID)); err == nil {
		h.records = h.records.Amend(key, func(l *registry.Lease) { l.Notice = kind })
		l.Notice = kind
		h.live[key] = h.liveness(l).Called(l)
	}
	return err
}
