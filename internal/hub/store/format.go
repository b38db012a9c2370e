package store

import (
	"encoding/json"
	"errors"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
)

// Format 1 has a bucket for each table, whose values are JSON, and two more. Format 3 is the same, as the copy of
// records that several hubs share: a release that would take those for its own must refuse them.
const (
	ownFormat     = 1
	sharedFormat  = 3
	metaBucket    = "meta"    // "version", "cursor" and "gap"
	historyBucket = "history" // "all"
)

// table ties a registry.Table to its bucket. Write reports whether there was anything to write.
type table struct {
	bucket string
	read   func(*bolt.Bucket) error
	write  func(*bolt.Bucket) (bool, error)
	// unsave marks every record as yet to be written.
	unsave   func()
	optional bool
}

func tables(r *registry.Records) []table {
	return []table{
		bind("members", &r.Leases), bind("invites", &r.Invites), bind("roles", &r.Roles),
		bind("bans", &r.Bans), bind("absent", &r.Returns), bind("resting", &r.Freed),
		optional(bind("peers", &r.Peers)), optional(bind("marks", &r.Marks)), optional(bind("hubs", &r.Hubs)),
	}
}

// optional is for a table that a file may lack, since an earlier release has made that.
func optional(t table) table {
	t.optional = true
	return t
}

func bind[K ~string, V any](bucket string, t *registry.Table[K, V]) table {
	read := func(b *bolt.Bucket) error {
		return b.ForEach(func(key, data []byte) error {
			var value V
			err := json.Unmarshal(data, &value)
			*t = t.With(K(key), value).Saved()
			return err
		})
	}
	write := func(b *bolt.Bucket) (changed bool, err error) {
		for key, exists := range t.Unsaved() {
			changed = true
			if exists {
				value, _ := t.Get(key)
				err = errors.Join(err, put(b, string(key), value))
			} else {
				err = errors.Join(err, b.Delete([]byte(key)))
			}
		}
		*t = t.Saved()
		return changed, err
	}
	return table{bucket: bucket, read: read, write: write, unsave: func() { *t = t.Whole() }}
}

func put[V any](b *bolt.Bucket, key string, value V) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return b.Put([]byte(key), data)
}

// get leaves value alone if the key is not there.
func get[V any](tx *bolt.Tx, bucket, key string, value *V) error {
	if data := tx.Bucket([]byte(bucket)).Get([]byte(key)); data != nil {
		return json.Unmarshal(data, value)
	}
	return nil
}

func create(tx *bolt.Tx) error {
	for _, t := range append(tables(&registry.Records{}), table{bucket: metaBucket}, table{bucket: historyBucket}) {
		if _, err := tx.CreateBucket([]byte(t.bucket)); err != nil {
			return err
		}
	}
	return put(tx.Bucket([]byte(metaBucket)), "version", ownFormat)
}

func formatOf(tx *bolt.Tx) (found int) {
	_ = get(tx, metaBucket, "version", &found)
	return found
}

func read(tx *bolt.Tx) (r registry.Records, err error) {
	err = errors.Join(get(tx, metaBucket, "cursor", &r.Cursor), get(tx, metaBucket, "gap", &r.Gap),
		get(tx, historyBucket, "all", &r.History))
	for _, t := range tables(&r) {
		if bucket := tx.Bucket([]byte(t.bucket)); bucket != nil || !t.optional {
			err = errors.Join(err, t.read(bucket))
		}
	}
	if err != nil {
		return r, err
	}
	return r.Index()
}

// write commits what next has and the file lacks, if anything, and returns next as it is then.
func write(tx *bolt.Tx, saved, next registry.Records) (_ registry.Records, err error) {
	changed := false
	for _, t := range tables(&next) {
		bucket, missing := tx.CreateBucketIfNotExists([]byte(t.bucket))
		if missing != nil {
			return next, missing
		}
		wrote, writeErr := t.write(bucket)
		changed, err = changed || wrote, errors.Join(err, writeErr)
	}
	if next.Cursor != saved.Cursor {
		changed, err = true, errors.Join(err, put(tx.Bucket([]byte(metaBucket)), "cursor", next.Cursor))
	}
	if next.Shared() && !saved.Shared() {
		err = errors.Join(err, put(tx.Bucket([]byte(metaBucket)), "version", sharedFormat))
	}
	if next.Gap != saved.Gap {
		changed, err = true, errors.Join(err, put(tx.Bucket([]byte(metaBucket)), "gap", next.Gap))
	}
	if !slices.Equal(next.History, saved.History) {
		changed, err = true, errors.Join(err, put(tx.Bucket([]byte(historyBucket)), "all", next.History))
	}
	if changed && err == nil {
		err = tx.Commit()
	}
	return next, err
}
