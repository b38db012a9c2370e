package registry

import (
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/kube"
)

// Gap is the time between a backup and its restore.
type Gap struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
}

// Open reports whether the workers that joined in the gap may still return.
func (g Gap) Open(now time.Time) bool { return !g.Until.IsZero() && now.Sub(g.Until) < returnWindow }

// Holds reports whether a Node was created in the gap. Kubernetes tells that time in whole seconds.
func (g Gap) Holds(created time.Time) bool {
	return !created.Before(g.From.Truncate(time.Second)) && !created.After(g.Until)
}

// Orphaned reports whether a restore may have lost this Node's lease. Only such a Node's kubelet certificate is a right
// to join: k3s lets any worker get one for a free name, and that must not outlast the worker's removal.
func (r Records) Orphaned(node *kube.Node, now time.Time) bool {
	for _, name := range r.Bans.All() {
		if name == node.Name {
			return false
		}
	}
	return r.Gap.Open(now) && r.Gap.Holds(node.Created)
}

// StandIn returns a lease by which an orphan that the hub had marked as ephemeral can be judged, should its machine
// have vanished too. It is never stored. There is none for any other Node, or one that is Ready.
func (r Records) StandIn(node *kube.Node) (_ Lease, found bool) {
	l := Lease{NodeUID: node.UID, Member: Member{
		Name: node.Name, ProviderID: node.ProviderID, State: NotReady, Ephemeral: true,
	}}
	_, leased := r.ByName(node.Name)
	return l, node.Ephemeral && !node.Ready && r.Gap.Holds(node.Created) && !leased
}

// Known is what the database on the machine holds as a backup is restored there.
type Known struct {
	Records
	// OtherHub says that it is of a hub with other keys.
	OtherHub bool
}

// Restore returns the records of a backup, with all that is known better. That is nil if the database is lost.
// It also returns what the operator should know.
func (r Records) Restore(made time.Time, known *Known, now time.Time) (restored Records, notes []string) {
	gap := Gap{made.UTC(), now.UTC()}
	switch {
	case known == nil:
		restored, notes = r, []string{"This machine had no records to keep, so every removal and revocation since " +
			made.UTC().Format(time.RFC3339) + " is undone. Make those again."}
	case known.OtherHub:
		restored, notes = r.withoutBanned(known.Bans), known.stranded()
	default:
		restored, notes = known.withBackup(r, made)
	}
	if restored.Gap.Open(now) && restored.Gap.From.Before(gap.From) {
		gap.From = restored.Gap.From
	}
	restored.Gap = gap
	return restored, notes
}

// withoutBanned adds bans, and starts the removal of those that they are for.
func (r Records) withoutBanned(bans Table[string, string]) Records {
	for key, name := range bans.All() {
		r = r.ban(name, key)
	}
	for key, l := range r.Leases.All() {
		if r.checkBans(string(key), l.InstanceID) != nil {
			r = r.StartRemoval(key, ByOperator, "removed by the operator", false)
		}
	}
	return r
}

func (r Records) stranded() []string {
	var names []string
	for _, l := range r.Leases.All() {
		names = append(names, l.Name)
	}
	slices.Sort(names)
	if len(names) == 0 {
		return nil
	}
	return []string{"These workers cannot return, since they trust the keys that were replaced: " +
		strings.Join(names, ", ") + ". Run `wgjoin down` on each, delete its Node, and join it again."}
}

// withBackup adds to the same hub's records what only its backup has.
func (r Records) withBackup(backup Records, made time.Time) (_ Records, notes []string) {
	// Records that have grown out of the backup's lack something only because it has ended.
	// That is not so if the backup was made in their own gap, as when the wrong one was restored first.
	newer := !made.After(r.Gap.From) || !made.Before(r.Gap.Until)
	for id, old := range backup.Invites.All() {
		invite, _ := r.Invites.Get(id)
		old.Used, old.Revoked = max(old.Used, invite.Used), old.Revoked || invite.Revoked
		r.Invites = r.Invites.With(id, old)
	}
	for role := range backup.Roles.All() {
		if !newer {
			r.Roles = r.Roles.With(role, true)
		} else if !r.Roles.Has(role) {
			notes = append(notes, "The role "+string(role)+" was revoked after the backup, and stays so.")
		}
	}
	for key, l := range backup.Leases.All() {
		if r.Leases.Has(key) || slices.ContainsFunc(l.claims(), r.holders.Has) {
			continue
		}
		r = r.withLease(l)
		if newer { // Its Node may have come back with k3s's own backup.
			r = r.StartRemoval(key, Replaced, "had ended before the restore", false)
		}
	}
	if newer {
		return r, append(notes, "This machine's own leases, peers, bans and revocations are newer, and were kept.")
	}
	for name, p := range backup.Peers.All() {
		if !r.Peers.Has(name) && !slices.ContainsFunc(p.claims(), r.holders.Has) {
			r = r.withPeer(p)
		}
	}
	for key, back := range backup.Returns.All() {
		if !r.Leases.Has(key) {
			r.Returns = r.Returns.With(key, back)
		}
	}
	return r.withoutBanned(backup.Bans), notes
}
