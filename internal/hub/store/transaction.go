package store

import (
	"context"
	"errors"
	"slices"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
)

// phase orders the writes of one change. Kubernetes has no transactions, so a change can end between two phases. In
// this order, that at worst spends one use of an invite, and the change's rule can run again and do the rest.
type phase int

const (
	// vacating frees the old address of a holder that moves.
	vacating phase = iota
	// spending counts an invite's use before anything is granted for it.
	spending
	// claiming creates holders.
	claiming
	// noting writes all but holders. So a ban is there before its lease is leaving, and a return before its lease is
	// gone.
	noting
	// amending changes holders.
	amending
	// releasing deletes holders.
	releasing
	phaseCount
)

// transaction is the writes of one change.
type transaction struct {
	writes [phaseCount][]objectWrite
	// limitedUses are the uses that the change takes from invites with a limit. The spending phase writes them.
	limitedUses inviteUses
	// unlimitedUses are those of the other invites. They are written later, since a whole group joins by one invite,
	// and must not queue at its object.
	unlimitedUses inviteUses
}

func (t *transaction) add(p phase, write objectWrite) { t.writes[p] = append(t.writes[p], write) }

// names returns the names of all objects that the transaction writes.
func (t *transaction) names() []string {
	var names []string
	for _, write := range slices.Concat(t.writes[:]...) {
		names = append(names, write.name)
	}
	return names
}

// CompareAndSwap implements Store. A change that touches no object saves the local copy, also without a quorum.
func (k *Kube) CompareAndSwap(ctx context.Context, next registry.Records, durability Durability) error {
	tx, err := k.begin(next)
	if err != nil {
		return err
	}
	defer k.end(tx)
	if len(tx.names()) == 0 && durability == Durable {
		return Flush(ctx, k.local)
	}

	err = k.commit(ctx, tx)
	if err != nil && !errors.Is(err, ErrConflict) {
		return noQuorum(err)
	}
	return err
}

// begin plans a change, and reserves its objects. The cursor is each hub's own, and moves at once: so the next
// applicant is offered the next address, and need not wait for this one's write.
func (k *Kube) begin(next registry.Records) (*transaction, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	base := k.local.Snapshot()
	if base.Revision != next.Revision {
		return nil, ErrConflict
	}
	tx, err := k.planLocked(base, next)
	if err != nil {
		return nil, err
	}
	names := tx.names()
	if err := k.Stale(); err != nil && len(names) > 0 {
		return nil, err
	}
	if slices.ContainsFunc(names, func(name string) bool { return k.busy[name] }) {
		return nil, ErrConflict
	}

	if next.Cursor != base.Cursor {
		err := k.editLocked(Deferred, func(r registry.Records) registry.Records {
			r.Cursor = next.Cursor
			return r
		})
		if err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		k.busy[name] = true
	}
	return tx, nil
}

// end gives up the reservations, and wakes the writers that have run into them.
func (k *Kube) end(tx *transaction) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, name := range tx.names() {
		delete(k.busy, name)
	}
	k.wakeLocked()
}

func (k *Kube) planLocked(base, next registry.Records) (*transaction, error) {
	tx := &transaction{}
	next.Invites, tx.limitedUses, tx.unlimitedUses = splitUses(base.Invites, next.Invites)
	changes, err := changedObjects(k.tables, base, next)
	if err != nil {
		return nil, err
	}
	for _, change := range changes {
		k.planChangeLocked(tx, change.was, change.is)
	}
	return tx, nil
}

func (k *Kube) planChangeLocked(tx *transaction, was, is object) {
	name := was.name
	if name == "" {
		name = is.name
	}
	old := k.objects[name]

	switch {
	case is.name == "" && namesAddress(name):
		tx.add(releasing, deletion(name, old.version))
	case is.name == "":
		tx.add(noting, deletion(name, old.version))
	case is.Table == registry.InvitesTable:
		tx.add(spending, objectWrite{object: is, version: old.version})
	case !namesAddress(name):
		tx.add(noting, objectWrite{object: is, version: old.version})
	case was.name == is.name:
		is.Born = old.Born
		tx.add(amending, objectWrite{object: is, version: old.version})
	case was.name == "":
		tx.add(claiming, objectWrite{object: is})
	default: // The holder moves to another address.
		tx.add(vacating, deletion(was.name, old.version))
		tx.add(claiming, objectWrite{object: is})
	}
}

func (k *Kube) commit(ctx context.Context, tx *transaction) error {
	api, err := k.connect()
	if err != nil {
		return err
	}
	for p := range phaseCount {
		err := k.writeAll(ctx, api, tx.writes[p])
		if p == claiming && errors.Is(err, ErrConflict) {
			k.refund(ctx, api, tx.limitedUses)
		}
		if err != nil {
			return err
		}
	}
	k.addPendingUses(tx.unlimitedUses)
	return nil
}
