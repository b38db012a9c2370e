package hub

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// application is a request that has proved its right to a lease.
type application struct {
	lease     lease
	request   protocol.Request
	returning bool

	// These are set under hub.mu.
	member *member
	err    error
	// by is empty unless the lease is new.
	by admission
}

// applications wait for hub.mu. Whoever gets that first commits them all, so that a burst of joins shares the disk's flushes.
type applications struct {
	mu      sync.Mutex
	waiting []*application
}

func (q *applications) add(a *application) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, a)
}

func (q *applications) take() (all []*application) {
	q.mu.Lock()
	defer q.mu.Unlock()
	all, q.waiting = q.waiting, nil
	return all
}

// batch is leases that are in memory and not yet on disk. hub.mu is held for all of its life, so nobody else sees them.
type batch struct {
	edits []edit
	undo  []func()
}

// grant returns once the lease is on disk.
func (h *hub) grant(a *application) (*member, error) {
	h.applications.add(a)
	h.mu.Lock()
	defer h.mu.Unlock()
	if a.member == nil && a.err == nil {
		h.grantAll(h.applications.take())
	}
	if a.err != nil {
		return nil, a.err
	}
	return a.member, nil
}

// grantAll's caller holds mu, as for the methods below.
func (h *hub) grantAll(all []*application) {
	var b batch
	for _, a := range all {
		if a.member = h.members.byKey[a.lease.Key]; a.member != nil { // Its own earlier request got here first.
			a.err = h.checkKnown(a.member, a.request)
		} else {
			a.err = h.reserve(a, &b)
		}
	}
	err := commit(h.db, b.edits...)
	if err != nil {
		for _, undo := range slices.Backward(b.undo) {
			undo()
		}
	}
	for _, a := range all {
		if a.err = cmp.Or(err, a.err); a.err == nil && a.by != "" {
			h.welcome(a.member.lease, a.by)
		}
	}
}

// reserve looks again at whatever may have changed while the lock was open, and adds the lease to the batch.
func (h *hub) reserve(a *application, b *batch) error {
	l := a.lease
	if h.config.Adopt { // The operator may have added a peer a moment ago.
		if _, _, err := h.observePeers(); err != nil {
			return linkDown(err)
		}
	}
	used := h.invites[l.Invite]
	a.by = byRole
	switch {
	case l.Invite != "" && used.check() != nil && (!a.returning || used.Revoked):
		return used.check()
	case l.Invite == "" && !h.roles[l.Role]:
		return refuse(protocol.RoleRefused, "the hub no longer allows the role "+string(l.Role), "")
	case h.checkBans(l) != nil:
		return h.checkBans(l)
	case h.members.byName[l.Name] != nil:
		return nameTaken(l.Name)
	case l.WireGuardKey == h.identity.PublicKey(), slices.Contains(h.foreign.keys, l.publicKey()), h.members.byPeer[l.publicKey()] != nil:
		return refuse(protocol.KeyTaken, "another peer has this WireGuard key", "run `wgjoin down`, and join again")
	case a.returning:
		l.Ephemeral, a.by = used.Ephemeral, byKey
	case l.Invite != "":
		used.Used++
		l.Ephemeral, a.by = used.Ephemeral, byInvite
	}
	l.Address = h.pool.next(func(addr netip.Addr) bool { return h.members.byAddress[addr] != nil || h.foreign.hold(addr) })
	if !l.Address.IsValid() {
		return &fault.Error{
			Code: protocol.PoolFull,
			What: fmt.Sprintf("the hub has no free address in %s", h.config.Address.Masked()),
			Fix:  "wait for the nodes that are gone to be reaped, or remove them with: wgjoin hub remove NAME",
		}
	}
	for l.TokenID == "" || h.members.byToken[l.TokenID] != nil {
		l.TokenID = strings.ToLower(rand.Text()[:6])
	}
	l.Enrolled, l.TokenLive = time.Now().UTC(), true
	m, before := newMember(l), h.invites[l.Invite]
	absent, wasAbsent := h.absent[l.Key]
	h.members.add(m)
	delete(h.absent, l.Key)
	b.edits = append(b.edits, put(membersBucket, l.Key, l), drop(absentBucket, l.Key), put(metaBucket, "cursor", l.Address), drop(restingBucket, l.Address.String()))
	b.undo = append(b.undo, h.pool.take(l.Address), func() {
		if h.members.remove(m); wasAbsent {
			h.absent[l.Key] = absent
		}
	})
	if a.by == byInvite {
		h.invites[l.Invite] = used
		b.edits, b.undo = append(b.edits, put(invitesBucket, l.Invite, used)), append(b.undo, func() { h.invites[l.Invite] = before })
	}
	a.member = m
	return nil
}

func (h *hub) welcome(l lease, by admission) {
	h.counts.joins[by]++
	before := len(h.history)
	h.history = slices.DeleteFunc(h.history, func(old report.Member) bool { return old.State == report.Refused && old.Name == l.Name })
	h.historyDirty = h.historyDirty || len(h.history) != before
	h.log.Info("enrolled", "node", l.Name, "address", l.Address, "by", by, "role", l.Role, "invite", l.Invite)
}
