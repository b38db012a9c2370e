// Package hubfake has what the unit tests of the hub's packages put in place of the cluster, the link and the other
// hubs. Nothing here opens a socket, so those tests need no root, and can run on the fake clock of testing/synctest.
package hubfake

import (
	"crypto/sha256"
	"log/slog"
	"net/netip"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Address returns the tunnel's address with this number. The hub's own is the first.
func Address(number int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 207, byte(number >> 8), byte(number)})
}

// Range is the hub's address, with the length of the tunnel's range.
func Range() netip.Prefix { return netip.PrefixFrom(Address(1), 16) }

// WireGuardKey returns the public key of the machine with this name.
func WireGuardKey(name string) wgtypes.Key { return sha256.Sum256([]byte(name)) }

// Lease returns a lease that has just been granted, at the address with this number.
func Lease(name string, number int) registry.Lease {
	return registry.Lease{
		Member:       registry.Member{Name: name, Address: Address(number), State: registry.Joining},
		Key:          protocol.Fingerprint("key-" + name),
		WireGuardKey: WireGuardKey(name).String(),
		TokenID:      "token-" + name,
		TokenLive:    true,
	}
}

// NodeOf returns the Node that a lease's machine registers. It is not Ready yet.
func NodeOf(lease registry.Lease) kube.Node {
	return kube.Node{
		Name:       lease.Name,
		UID:        "uid-" + lease.Name,
		ProviderID: lease.ProviderID,
		Addresses:  []netip.Addr{lease.Address},
	}
}

// Records returns records that have these leases, peers and hubs.
func Records(holders ...registry.Holder) registry.Records {
	var records registry.Records
	for _, holder := range holders {
		records = records.Grant(holder)
	}
	return records
}

// Store is a real database, with shortcuts for tests.
type Store struct {
	*store.Bolt
	t testing.TB
}

// NewStore returns a store that has these leases, peers and hubs.
func NewStore(t testing.TB, holders ...registry.Holder) Store {
	path := filepath.Join(t.TempDir(), "hub.db")
	require.NoError(t, store.Replace(path, Records(holders...)))
	database, err := store.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, database.Close()) })
	return Store{Bolt: database, t: t}
}

// Edit changes the records.
func (s Store) Edit(change func(registry.Records) registry.Records) {
	_, err := store.Update(s.t.Context(), s, store.Deferred, func(r registry.Records) (registry.Records, error) {
		return change(r), nil
	})
	require.NoError(s.t, err)
}

// Add adds a lease, a peer or a hub.
func (s Store) Add(holder registry.Holder) {
	s.Edit(func(r registry.Records) registry.Records { return r.Grant(holder) })
}

// Amend changes a lease.
func (s Store) Amend(lease registry.Lease, change func(*registry.Lease)) {
	s.Edit(func(r registry.Records) registry.Records { return r.Amend(lease.Key, change) })
}

// StartRemoval marks a lease as leaving.
func (s Store) StartRemoval(lease registry.Lease, cause registry.Cause) {
	s.Edit(func(r registry.Records) registry.Records { return r.StartRemoval(lease.Key, cause, "for the test") })
}

// Current returns a lease as the records have it now, or the zero Lease.
func (s Store) Current(lease registry.Lease) registry.Lease {
	current, _ := s.Snapshot().Leases.Get(lease.Key)
	return current
}

// Quiet returns a logger that drops everything.
func Quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }
