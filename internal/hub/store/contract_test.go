package store

import (
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// form is one kind of Store. restart stops it with no flush, as a crash would, and opens it again.
type form func(t *testing.T) (s Store, restart func() Store)

func allow(role protocol.Role) func(registry.Records) (registry.Records, error) {
	return func(r registry.Records) (registry.Records, error) {
		r.Roles = r.Roles.With(role, true)
		return r, nil
	}
}

func mustUpdate(t *testing.T, s Store, durability Durability, rule func(registry.Records) (registry.Records, error)) {
	_, err := Update(t.Context(), s, durability, rule)
	require.NoError(t, err)
}

// testContract is what every form of Store must pass.
func testContract(t *testing.T, open form) {
	t.Run("a snapshot never changes, and a swap from an old one conflicts", func(t *testing.T) {
		s, _ := open(t)
		old := s.Snapshot()
		mustUpdate(t, s, Durable, allow("a"))
		assert.Empty(t, old.AllowedRoles())
		stale, _ := allow("b")(old)
		require.ErrorIs(t, s.CompareAndSwap(t.Context(), stale, Durable), ErrConflict)
		assert.Equal(t, []protocol.Role{"a"}, s.Snapshot().AllowedRoles())
	})
	t.Run("a watch ends at the next change, or at once if that is past", func(t *testing.T) {
		s, _ := open(t)
		since := s.Snapshot().Revision
		ended := func(watch <-chan struct{}) bool {
			select {
			case <-watch:
				return true
			default:
				return false
			}
		}
		early := s.Watch(since)
		assert.False(t, ended(early))
		mustUpdate(t, s, Deferred, allow("a"))
		assert.True(t, ended(early))
		assert.True(t, ended(s.Watch(since)))
		assert.False(t, ended(s.Watch(s.Snapshot().Revision)))
	})
	t.Run("a crash keeps a durable change and all before it", func(t *testing.T) {
		s, restart := open(t)
		mustUpdate(t, s, Deferred, allow("a"))
		mustUpdate(t, s, Durable, allow("b"))
		mustUpdate(t, s, Durable, func(r registry.Records) (registry.Records, error) {
			r.Roles = r.Roles.Without("b")
			r, _ = r.Refuse("key", "n", fault.New("why", ""), time.Now())
			return r, nil
		})
		records := restart().Snapshot()
		assert.Equal(t, []protocol.Role{"a"}, records.AllowedRoles())
		assert.Len(t, records.History, 1)
	})
	t.Run("updates at once lose nothing, and keep an invite's limit", func(t *testing.T) {
		s, restart := open(t)
		invite := protocol.NewInvite()
		mustUpdate(t, s, Durable, func(r registry.Records) (registry.Records, error) {
			r.Invites = r.Invites.With(invite.ID, registry.Invite{ID: invite.ID, Uses: 20, Hash: invite.Hash()})
			return r, nil
		})
		var group sync.WaitGroup
		var granted atomic.Int32
		for i := range 30 {
			group.Go(func() {
				if _, err := Update(t.Context(), s, Durable, admit(fmt.Sprint("n", i), invite)); err == nil {
					granted.Add(1)
				} else {
					assert.ErrorContains(t, err, "used up")
				}
			})
		}
		group.Wait()
		records := restart().Snapshot() // It would refuse two leases with one address.
		assert.Equal(t, "20 20 10.207.0.21", fmt.Sprint(granted.Load(), records.Leases.Len(), records.Cursor))
	})
}

func admit(name string, invite protocol.Invite) func(registry.Records) (registry.Records, error) {
	a := registry.Applicant{Key: protocol.Fingerprint(name), TokenID: name}
	a.Name, a.WireGuardKey, a.Invite = name, name, invite.Text.Reveal()
	return func(r registry.Records) (registry.Records, error) {
		r, _, err := r.Admit(a, registry.Pool{Own: netip.MustParsePrefix("10.207.0.1/16")}, time.Now())
		return r, err
	}
}
