package sim

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/admission"
	"github.com/wgjoin/wgjoin/internal/hub/registry/liveness"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// What only a cluster of several hubs has: a quorum, copies of the records, an election and heartbeats.

const (
	severalHubs = 3
	// termLength is how long the reaper's Lease lasts without a renewal.
	termLength = 15 * time.Second
	// vouchSpan is how long after a hub's last heartbeat a machine
	// that others still hear counts as lost with that hub.
	vouchSpan = 20 * time.Second
)

func (w *world) several() bool { return len(w.hubs) > 1 }

// inEtcd reports whether its server runs and reaches the others.
func (h *hub) inEtcd() bool { return h.off+h.cuts+h.apart+h.k3sDown == 0 }

func (w *world) quorum() bool {
	members := 0
	for _, h := range w.hubs {
		if h.inEtcd() {
			members++
		}
	}
	return !w.several() || members > len(w.hubs)/2
}

func (w *world) apiUp() bool { return w.cluster.faults == 0 && w.quorum() }

// hasAPI reports whether the k3s beside the hub answers.
func (h *hub) hasAPI() bool { return h.w.apiUp() && (!h.w.several() || h.inEtcd()) }

// current reports whether the hub can read and change the records. A single hub's are its own.
func (h *hub) current() bool { return !h.w.several() || h.hasAPI() }

// sync brings the hub's copy up to date. Each has a cursor of its own.
func (h *hub) sync() {
	cursor := h.records.Cursor
	if h.current() {
		h.records = h.w.records
		if h.w.several() {
			h.records.Cursor = cursor
		}
	}
}

// write is store.Update, which runs a rule again until it has met the latest records.
func (h *hub) write(rule func(registry.Records) (registry.Records, error)) error {
	if !h.current() {
		return errNoQuorum
	}
	h.sync()
	next, err := rule(h.records)
	if err == nil {
		h.w.records = next
		h.records = next
	}
	return err
}

// claim admits by a copy that may lack what other hubs have just granted. As in store.Kube, a lease stands only if
// no other has its address, name or key by the time that it is written.
func (h *hub) claim(a admission.Applicant) (admission.Right, error) {
	w := h.w
	next, right, err := admission.Admit(h.records, a, h.pool(), w.now)
	if w.several() && err == nil && right != "" {
		l, _ := next.Leases.Get(a.Key)
		if !w.records.HasRival(l) {
			h.commitClaim(next, l)
			return right, nil
		}
		w.note("a claim is lost to another hub", a.Name)
	}
	err = h.write(func(r registry.Records) (registry.Records, error) {
		var err error
		r, right, err = admission.Admit(r, a, h.pool(), w.now)
		return r, err
	})
	return right, err
}

// commitClaim writes only the objects that the grant of a lease has changed in this hub's copy.
func (h *hub) commitClaim(next registry.Records, l registry.Lease) {
	all := h.w.records.Grant(l)
	if invite, found := next.Invites.Get(l.Invite); found {
		all.Invites = all.Invites.With(l.Invite, invite)
	}
	all.Returns = all.Returns.Without(l.Key)
	h.w.records = all
	h.records.Cursor = next.Cursor
	h.sync()
}

func (w *world) elect() {
	stands := func(h *hub) bool { return h.runs() && h.current() }
	if stands(w.reaper) {
		w.renewed = w.now
	} else if next := w.hubs[w.IntN(len(w.hubs))]; stands(next) && w.now.Sub(w.renewed) > termLength {
		w.reaper = next
		w.renewed = w.now
		w.note("another hub reaps", next.name)
	}
}

// exchangeHeartbeats takes the others' heartbeats, and gives this hub's.
func (h *hub) exchangeHeartbeats(watched time.Duration) {
	w := h.w
	heartbeat := liveness.Heartbeat{Version: strconv.FormatInt(h.w.now.Unix(), 36)}
	h.heartbeats = h.heartbeats.AfterRound(w.heartbeats, h.records.Roster(), h.address, watched)
	for _, l := range h.leases {
		v := h.liveness(l).WithOtherHubs(l, h.heartbeats, watched)
		h.live[l.Key] = v
		if v.UnheardHere() {
			if heartbeat.Unheard == nil {
				heartbeat.Unheard = map[netip.Addr]bool{}
			}
			heartbeat.Unheard[l.Address] = true
		}
	}
	w.heartbeats[h.address] = heartbeat
	h.spoke = w.now
	for _, m := range w.machines {
		m.links[h.place].vouched = m.links[h.place].heard
	}
}

// outOfTouch returns the other hubs whose heartbeats this one has stopped seeing.
func (h *hub) outOfTouch() []netip.Addr { return h.heartbeats.OutOfTouch() }

// link is what lies between a machine and one hub.
type link struct {
	blocks int
	// heard says that traffic has passed in this step. vouched says that it had at the hub's last heartbeat, and that
	// the machine has reached no other since.
	heard, vouched bool
}

// known reports whether the cluster can know that the machine lives. It cannot if the machine reaches only a hub that
// is out of touch, unless it was lost together with that.
func (m *machine) known() (known bool) {
	w := m.w
	for i, h := range w.hubs {
		for j := range w.hubs {
			if j != i && m.links[j].heard && w.now.Sub(h.spoke) > vouchSpan {
				m.links[i].vouched = false
			}
		}
		speaks := !w.several() || h.runs() && h.hasAPI()
		known = known || m.links[i].heard && (speaks || m.links[i].vouched)
	}
	return known
}

func (m *machine) blocked() bool {
	return slices.ContainsFunc(m.links[:], func(l link) bool { return l.blocks > 0 })
}

// disagreement names a hub or a worker that does not yet see things as all others do.
func (w *world) disagreement() string {
	addresses := map[protocol.Fingerprint]netip.Addr{}
	for key, l := range w.records.Leases.All() {
		addresses[key] = l.Address
	}
	for _, h := range w.hubs {
		if !maps.EqualFunc(h.peers, addresses, func(p *peer, a netip.Addr) bool { return p.address == a }) {
			return h.name + " has other peers than the records"
		}
		if lost := h.outOfTouch(); len(lost) > 0 {
			return h.name + " takes " + lost[0].String() + " for out of touch"
		}
	}
	for _, m := range w.machines {
		if m.on && w.several() && m.relaying.hub != w.hubs[0] {
			return m.name + " does not relay through the first hub"
		}
	}
	return ""
}

func (w *world) faultOfSeveral() {
	h := w.hubs[w.IntN(len(w.hubs))]
	switch w.IntN(9) {
	case 0:
		w.note("power cut of a hub", h.name)
		h.cutPower(15 * time.Minute)
	case 1:
		w.note("power cut of all hubs", "")
		for _, h := range w.hubs {
			h.cutPower(8 * time.Minute)
		}
	case 2:
		w.note("a hub is cut off alone", h.name)
		w.lasting(15*time.Minute, &h.apart)
	case 3, 4:
		w.note("a hub is cut off with workers", h.name)
		cut := []*int{&h.apart}
		for _, m := range w.machines {
			with := w.IntN(2) == 0
			for i := range w.hubs {
				if with != (i == h.place) {
					cut = append(cut, &m.links[i].blocks)
				}
			}
		}
		w.lasting(20*time.Minute, cut...)
	case 5, 6:
		m := w.machines[w.IntN(len(w.machines))]
		w.note("a worker reaches only some hubs", m.name)
		w.lasting(20*time.Minute, &m.links[h.place].blocks, &m.links[w.IntN(len(w.hubs))].blocks)
	case 7:
		w.note("quorum lost", "but for "+h.name)
		for _, other := range w.hubs {
			if other != h {
				w.lasting(12*time.Minute, &other.k3sDown)
			}
		}
	default:
		w.note("joins at once", "")
		for len(w.machines) < maxMachines+2 {
			w.launch()
		}
	}
}

// cutPower costs the kernel's peers, and what the hub had not yet saved of its copy.
func (h *hub) cutPower(limit time.Duration) {
	h.off++
	clear(h.peers)
	h.records = h.saved
	h.w.within(limit, func() {
		h.off--
		h.restart()
	})
}
