package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	// maxWrites is how many objects of one change are written at once.
	maxWrites = 16
	// writeLimit is for one write, until it has come back through the watch.
	writeLimit = 10 * time.Second
)

// phase orders the writes of one change. Kubernetes has no transaction, so a change can end between two phases. In
// this order, that at worst spends one use of an invite, and its rule can run again and do the rest.
type phase int

const (
	// vacating frees the address of a holder that moves.
	vacating phase = iota
	// counting spends an invite before anything is granted for it.
	counting
	// claiming creates holders.
	claiming
	// noting has all but holders: so a ban is there before its lease is leaving, and a return before that is gone.
	noting
	amending
	releasing
	phases
)

// step is the write of one object. Its spec is zero for a deletion, and its version is "" for a creation.
type step struct {
	object
	version string
}

// commit is the writes of one change.
type commit struct {
	steps [phases][]step
	// spent are the uses that it takes from invites with a limit, and unlimited those that it takes from the others.
	spent, unlimited map[protocol.InviteID]int
}

func (c commit) names() (names []string) {
	for _, s := range slices.Concat(c.steps[:]...) {
		names = append(names, s.name)
	}
	return names
}

// CompareAndSwap implements Store. A change that touches no object saves the local copy, also without a quorum.
func (k *Kube) CompareAndSwap(ctx context.Context, next registry.Records, durability Durability) error {
	c, err := k.begin(next)
	if err != nil {
		return err
	}
	if len(c.names()) == 0 && durability == Durable {
		return Flush(ctx, k.local)
	}
	defer k.end(c)
	api, err := k.connect()
	for p := range phases {
		if err != nil {
			break
		}
		err = k.writeAll(ctx, api, c.steps[p])
		if p == claiming && errors.Is(err, ErrConflict) {
			for id, count := range c.spent {
				_ = k.addUses(ctx, api, id, -count) // Else the invite has lost a use, which is the safe side.
			}
		}
	}
	if err != nil && !errors.Is(err, ErrConflict) {
		return noQuorum(err)
	}
	if err == nil {
		k.owe(c.unlimited)
	}
	return err
}

// begin plans a change, and reserves its objects. The cursor is each hub's own, and moves at once: so the next
// applicant is offered the next address, and need not wait for this one's write.
func (k *Kube) begin(next registry.Records) (commit, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	base := k.local.Snapshot()
	if base.Revision != next.Revision {
		return commit{}, ErrConflict
	}
	c := k.plan(base, next)
	names := c.names()
	if err := k.Behind(); err != nil && len(names) > 0 {
		return c, err
	}
	if slices.ContainsFunc(names, func(name string) bool { return k.busy[name] }) {
		return c, ErrConflict
	}
	for _, name := range names {
		k.busy[name] = true
	}
	if next.Cursor == base.Cursor {
		return c, nil
	}
	return c, k.edit(Deferred, func(r registry.Records) registry.Records {
		r.Cursor = next.Cursor
		return r
	})
}

func (k *Kube) end(c commit) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, name := range c.names() {
		delete(k.busy, name)
	}
	_ = k.edit(Deferred, func(r registry.Records) registry.Records { return r }) // Others may wait for those.
}

func (k *Kube) plan(base, next registry.Records) commit {
	c := commit{spent: map[protocol.InviteID]int{}, unlimited: map[protocol.InviteID]int{}}
	for id := range next.Invites.Unsaved() {
		was, existed := base.Invites.Get(id)
		is, _ := next.Invites.Get(id)
		if count := is.Used - was.Used; existed && count > 0 && is.Uses > 0 {
			c.spent[id] = count
		} else if existed && count > 0 { // A whole group joins by this one object, and must not queue at it.
			c.unlimited[id], is.Used = count, was.Used
			next.Invites = next.Invites.With(id, is)
		}
	}
	add := func(p phase, o object, version string) { c.steps[p] = append(c.steps[p], step{o, version}) }
	for _, kind := range k.kinds {
		for was, is := range kind.changes(base, next) {
			old := k.objects[cmp.Or(was.name, is.name)]
			gone := (object{name: was.name})
			switch {
			case !namesAddress(cmp.Or(was.name, is.name)):
				p := map[bool]phase{true: counting, false: noting}[is.Table == invitesTable]
				add(p, cmp.Or(is, gone), old.version)
			case was.name == is.name:
				is.Born = old.Born
				add(amending, is, old.version)
			case is.name == "":
				add(releasing, gone, old.version)
			default:
				add(claiming, is, "")
				if was.name != "" {
					add(vacating, gone, old.version)
				}
			}
		}
	}
	return c
}

func (k *Kube) writeAll(ctx context.Context, api API, steps []step) error {
	var group errgroup.Group
	group.SetLimit(maxWrites)
	for _, s := range steps {
		group.Go(func() error { return k.write(ctx, api, s) })
	}
	return group.Wait()
}

// write returns once the local copy has the change, or with ErrConflict whatever came before it.
func (k *Kube) write(ctx context.Context, api API, s step) (err error) {
	ctx, cancel := context.WithTimeout(ctx, writeLimit)
	defer cancel()
	var written string
	if s.Table == "" {
		err = api.Delete(ctx, s.name, s.version)
	} else {
		written, err = api.Put(ctx, s.name, s.version, s.RecordSpec)
	}
	code := kube.Code(err)
	switch {
	case code == http.StatusConflict && s.version == "": // That object may be gone again by now.
		return ErrConflict
	case code == http.StatusConflict, code == http.StatusNotFound && s.version != "":
		return cmp.Or(k.await(ctx, func() bool { return k.objects[s.name].version != s.version }), ErrConflict)
	case err != nil:
		return err
	case s.Table == "":
		return k.await(ctx, func() bool { return k.objects[s.name].version != s.version })
	}
	if err := k.await(ctx, func() bool { return k.seen >= numberOf(written) }); err != nil || s.version != "" {
		return err
	}
	// Every older object has arrived by now, so a holder that has no rival here has none anywhere.
	made, loses := k.object(s.name)
	if !namesAddress(s.name) || made.Born == numberOf(written) && !loses {
		return nil
	}
	if made.Born == numberOf(written) {
		_ = k.write(ctx, api, step{object{name: s.name}, made.version}) // Another hub may have been first.
	}
	return ErrConflict
}

// addUses changes an invite's count, whatever else happens to it.
func (k *Kube) addUses(ctx context.Context, api API, id protocol.InviteID, count int) error {
	name := objectOf(invitesTable, string(id), registry.Invite{}).name
	for {
		var invite registry.Invite
		old, _ := k.object(name)
		if old.version == "" {
			return nil
		}
		if err := json.Unmarshal([]byte(old.Value), &invite); err != nil {
			return err
		}
		invite.Used += count
		err := k.write(ctx, api, step{objectOf(invitesTable, string(id), invite), old.version})
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

func (k *Kube) owe(uses map[protocol.InviteID]int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for id, count := range uses {
		k.uses[id] += count
	}
}

// tidy writes the uses that are owed, and deletes the losers that their own hubs have left. The next call makes up
// for any failure.
func (k *Kube) tidy(ctx context.Context, api API) {
	k.mu.Lock()
	owed := maps.Clone(k.uses)
	clear(k.uses)
	var losers []step
	for _, name := range k.losers {
		losers = append(losers, step{object{name: name}, k.objects[name].version})
	}
	k.mu.Unlock()
	maps.DeleteFunc(owed, func(id protocol.InviteID, count int) bool { return k.addUses(ctx, api, id, count) == nil })
	k.owe(owed)
	_ = k.writeAll(ctx, api, losers)
}
