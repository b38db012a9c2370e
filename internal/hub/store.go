package hub

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

const databaseVersion = 1

// bucket is a bbolt bucket whose values are JSON.
type bucket string

const (
	metaBucket    bucket = "meta"    // "version", and "cursor": the address that was leased last
	membersBucket bucket = "members" // by TLS key
	invitesBucket bucket = "invites" // by ID
	rolesBucket   bucket = "roles"   // by ARN
	bansBucket    bucket = "bans"    // by TLS key or instance ID; the value is the node's name
	historyBucket bucket = "history" // "all"
	absentBucket  bucket = "absent"  // by TLS key
	restingBucket bucket = "resting" // by address; the value counts up with each that is freed
)

// lease is a member as it is stored.
type lease struct {
	report.Member
	Key          protocol.Fingerprint `json:"key"`
	WireGuardKey string               `json:"wireguard-key"`
	Endpoint     netip.AddrPort       `json:"endpoint,omitzero"`
	// TokenID never changes, so that a node cannot have two live tokens.
	TokenID   string `json:"token-id"`
	TokenLive bool   `json:"token-live,omitempty"`
	// NodeUID is the Node that this machine registered, and ReadyUID the last such Node that was seen Ready.
	NodeUID  string `json:"node-uid,omitempty"`
	ReadyUID string `json:"ready-uid,omitempty"`
	// Cause is set once the lease is on its way out.
	Cause cause `json:"cause,omitempty"`
}

type invite struct {
	report.Invite
	Hash []byte `json:"hash"`
}

// contents is the whole database.
type contents struct {
	cursor  netip.Addr
	leases  map[protocol.Fingerprint]lease
	invites map[protocol.InviteID]invite
	roles   map[protocol.Role]bool
	bans    map[string]string
	history []report.Member
	absent  map[protocol.Fingerprint]absentee
	resting map[string]uint64
}

// edit is one write of a transaction.
type edit func(*bolt.Tx) error

func put[K ~string, V any](b bucket, key K, value V) edit {
	return func(tx *bolt.Tx) error {
		data, err := json.Marshal(value)
		if err != nil {
			return err
		}
		return tx.Bucket([]byte(b)).Put([]byte(key), data)
	}
}

func drop[K ~string](b bucket, key K) edit {
	return func(tx *bolt.Tx) error { return tx.Bucket([]byte(b)).Delete([]byte(key)) }
}

// commit returns once the edits are on disk.
func commit(db *bolt.DB, edits ...edit) error {
	if len(edits) == 0 {
		return nil
	}
	err := db.Update(func(tx *bolt.Tx) error {
		for _, e := range edits {
			if err := e(tx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return &fault.Error{Code: protocol.Unavailable, What: "the hub cannot write its database", Why: err.Error(), Fix: "check the hub's disk"}
	}
	return nil
}

// Create makes an empty database and then the keys. From then on, a missing database is an error.
func Create(root, adoptedKey string) error {
	path := filepath.Join(root, databaseFile)
	if err := errors.Join(os.MkdirAll(filepath.Dir(filepath.Dir(path)), 0o755), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	if disk.Exists(path) { // Either a run was cut short, or the keys are lost.
		db, all, err := openDatabase(path)
		if err != nil {
			return err
		}
		if err := db.Close(); err != nil || len(all.leases) > 0 {
			return errors.Join(err, &fault.Error{Kind: fault.Final, What: path + " holds leases, but the hub's keys are missing", Fix: restoreFix})
		}
	} else if err := createDatabase(path); err != nil {
		return err
	}
	return disk.WriteJSON(filepath.Join(root, keysFile), Identity{Version: keysVersion, Keys: protocol.NewKeys(), Adopted: adoptedKey})
}

func createDatabase(path string) error {
	temp := path + ".new"
	if err := disk.Remove(temp); err != nil {
		return err
	}
	db, err := bolt.Open(temp, 0o600, nil)
	if err != nil {
		return err
	}
	var edits []edit
	for _, b := range []bucket{metaBucket, membersBucket, invitesBucket, rolesBucket, bansBucket, historyBucket, absentBucket, restingBucket} {
		edits = append(edits, func(tx *bolt.Tx) error {
			_, err := tx.CreateBucket([]byte(b))
			return err
		})
	}
	if err := errors.Join(commit(db, append(edits, put(metaBucket, "version", databaseVersion))...), db.Close()); err != nil {
		return err
	}
	return os.Rename(temp, path)
}

// openDatabase reads everything, so that damage shows now and is never taken for an empty pool.
func openDatabase(path string) (db *bolt.DB, all contents, err error) {
	damaged := func(why string) error {
		return &fault.Error{Kind: fault.Final, What: "the hub's database " + path + " is damaged", Why: why, Fix: restoreFix}
	}
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 { // bbolt would make a new one.
		return nil, all, damaged("it is missing or empty")
	}
	// bbolt panics on a bad page, and faults on one past the end of the file.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(fmt.Sprint(cause))
		}
		if err != nil && db != nil {
			_, db = db.Close(), nil
		}
	}()
	if db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: 5 * time.Second}); errors.Is(err, bolterrors.ErrTimeout) {
		return nil, all, &fault.Error{What: "another wgjoin has " + path + " open", Fix: "see: systemctl status wgjoin-hub"}
	} else if err != nil {
		return nil, all, damaged(err.Error())
	}
	err = db.View(func(tx *bolt.Tx) error {
		if tx.Size() > info.Size() {
			return damaged("it is cut short")
		}
		if version, _ := strconv.Atoi(string(tx.Bucket([]byte(metaBucket)).Get([]byte("version")))); version > databaseVersion {
			return disk.TooNew(path, version, databaseVersion)
		}
		if all, err = readAll(tx); err != nil {
			return damaged(err.Error())
		}
		return nil
	})
	return db, all, err
}

func readAll(tx *bolt.Tx) (all contents, err error) {
	var history map[string][]report.Member
	if cursor := tx.Bucket([]byte(metaBucket)).Get([]byte("cursor")); cursor != nil {
		err = json.Unmarshal(cursor, &all.cursor)
	}
	err = errors.Join(err, read(tx, membersBucket, &all.leases), read(tx, invitesBucket, &all.invites),
		read(tx, rolesBucket, &all.roles), read(tx, bansBucket, &all.bans), read(tx, historyBucket, &history),
		read(tx, absentBucket, &all.absent), read(tx, restingBucket, &all.resting))
	all.history = history["all"]
	taken := map[netip.Addr]bool{}
	for key, l := range all.leases {
		if l.Key != key || !l.Address.IsValid() || taken[l.Address] {
			return all, fmt.Errorf("the lease of %.70q is not whole", l.Name)
		}
		taken[l.Address] = true
	}
	return all, err
}

func read[K ~string, V any](tx *bolt.Tx, b bucket, into *map[K]V) error {
	*into = map[K]V{}
	return tx.Bucket([]byte(b)).ForEach(func(key, data []byte) error {
		var value V
		err := json.Unmarshal(data, &value)
		(*into)[K(key)] = value
		return err
	})
}
