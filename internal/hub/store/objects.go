package store

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// In the cluster each record is one object, with the table's name and the JSON that it has in bbolt. A lease, a peer or
// a hub is named for its address, which makes that one holder's alone. The others are named for a hash of their key.

// object is a record in that form.
type object struct {
	name string
	kube.RecordSpec
}

const (
	invitesTable = "invites"
	hubsTable    = "hubs"
)

func objectOf[V any](table, key string, value V) object {
	data, _ := json.Marshal(value) // The rules let nothing in that JSON could not write.
	name := fmt.Sprintf("%s-%.10x", table, sha256.Sum256([]byte(key)))
	if holder, is := any(value).(registry.Holder); is {
		name = holder.At().String()
	}
	return object{name, kube.RecordSpec{Table: table, Key: key, Value: string(data)}}
}

func namesAddress(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil
}

// entry is the record that an object holds: a Holder, or else how to add it and take it out again.
type entry struct {
	holder        registry.Holder
	with, without func(*registry.Records)
}

// kind is one table's way to its objects and back.
type kind struct {
	// changes yields each record that differs, as it was and as it is. One that does not exist is the zero object.
	changes func(base, next registry.Records) iter.Seq2[object, object]
	decode  func(key, value string) (entry, error)
	clear   func(*registry.Records)
}

func kinds() map[string]kind {
	type records = *registry.Records
	all := map[string]kind{"history": historyKind(), "gap": gapKind()}
	addKind(all, "members", func(r records) *registry.Table[protocol.Fingerprint, registry.Lease] { return &r.Leases })
	addKind(all, "peers", func(r records) *registry.Table[string, registry.Peer] { return &r.Peers })
	addKind(all, hubsTable, func(r records) *registry.Table[string, registry.Hub] { return &r.Hubs })
	addKind(all, invitesTable,
		func(r records) *registry.Table[protocol.InviteID, registry.Invite] { return &r.Invites })
	addKind(all, "roles", func(r records) *registry.Table[protocol.Role, bool] { return &r.Roles })
	addKind(all, "bans", func(r records) *registry.Table[string, string] { return &r.Bans })
	addKind(all, "absent", func(r records) *registry.Table[protocol.Fingerprint, registry.Return] { return &r.Returns })
	addKind(all, "resting", func(r records) *registry.Table[string, uint64] { return &r.Freed })
	addKind(all, "marks", func(r records) *registry.Table[string, registry.SavedMarks] { return &r.Marks })
	return all
}

func addKind[K ~string, V any](all map[string]kind, name string, of func(*registry.Records) *registry.Table[K, V]) {
	find := func(r registry.Records, key K) object {
		if value, found := of(&r).Get(key); found {
			return objectOf(name, string(key), value)
		}
		return object{}
	}
	changes := func(base, next registry.Records) iter.Seq2[object, object] {
		return func(yield func(was, is object) bool) {
			for key := range of(&next).Unsaved() {
				if was, is := find(base, key), find(next, key); was != is && !yield(was, is) {
					return
				}
			}
		}
	}
	decode := func(key, text string) (entry, error) {
		var value V
		err := json.Unmarshal([]byte(text), &value)
		if holder, is := any(value).(registry.Holder); is {
			return entry{holder: holder}, err
		}
		return entry{
			with:    func(r *registry.Records) { *of(r) = of(r).With(K(key), value) },
			without: func(r *registry.Records) { *of(r) = of(r).Without(K(key)) },
		}, err
	}
	all[name] = kind{changes, decode, func(r *registry.Records) {
		for key := range of(r).All() {
			*of(r) = of(r).Without(key)
		}
	}}
}

// historyKey is the same for each refusal of a name, and for a lease's end whichever hub notes it.
func historyKey(m registry.Member) string {
	return fmt.Sprint(m.Name, " ", m.State, " ", m.Enrolled.UTC().Format(time.RFC3339Nano))
}

func historyKind() kind {
	// only returns the objects of the entries that the other history lacks.
	only := func(history, other []registry.Member) map[string]object {
		objects := map[string]object{}
		for _, m := range history {
			if !slices.Contains(other, m) {
				objects[historyKey(m)] = objectOf("history", historyKey(m), m)
			}
		}
		return objects
	}
	changes := func(base, next registry.Records) iter.Seq2[object, object] {
		return func(yield func(was, is object) bool) {
			if slices.Equal(base.History, next.History) {
				return
			}
			was, is := only(base.History, next.History), only(next.History, base.History)
			either := maps.Clone(was)
			maps.Copy(either, is)
			for key := range either {
				if !yield(was[key], is[key]) {
					return
				}
			}
		}
	}
	decode := func(_, text string) (entry, error) {
		var m registry.Member
		err := json.Unmarshal([]byte(text), &m)
		with := func(r *registry.Records) {
			at, _ := slices.BinarySearchFunc(r.History, m.Ended, func(old registry.Member, ended time.Time) int {
				return old.Ended.Compare(ended)
			})
			r.History = slices.Insert(slices.Clone(r.History), at, m)
		}
		without := func(r *registry.Records) {
			r.History = slices.DeleteFunc(slices.Clone(r.History), func(old registry.Member) bool { return old == m })
		}
		return entry{with: with, without: without}, err
	}
	return kind{changes, decode, func(r *registry.Records) { r.History = nil }}
}

func gapKind() kind {
	changes := func(base, next registry.Records) iter.Seq2[object, object] {
		return func(yield func(was, is object) bool) {
			if base.Gap != next.Gap {
				yield(object{}, objectOf("gap", "gap", next.Gap))
			}
		}
	}
	forget := func(r *registry.Records) { r.Gap = registry.Gap{} }
	decode := func(_, text string) (entry, error) {
		var gap registry.Gap
		err := json.Unmarshal([]byte(text), &gap)
		return entry{with: func(r *registry.Records) { r.Gap = gap }, without: forget}, err
	}
	return kind{changes, decode, forget}
}
