package store

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// inviteUses counts uses of invites.
type inviteUses map[protocol.InviteID]int

// splitUses returns the uses that a change takes from invites with a limit, and those that it takes from the others.
// The invites that it returns lack the latter.
func splitUses(before, after registry.Invites) (_ registry.Invites, limited, unlimited inviteUses) {
	limited = inviteUses{}
	unlimited = inviteUses{}
	for _, id := range after.ChangedSince(before) {
		was, existed := before.Get(id)
		is, _ := after.Get(id)
		count := is.Used - was.Used
		if !existed || count <= 0 {
			continue
		}
		if is.Uses > 0 {
			limited[id] = count
			continue
		}
		unlimited[id] = count
		is.Used = was.Used
		after = after.With(id, is)
	}
	return after, limited, unlimited
}

// refund gives back the uses of a change that has granted nothing. If that fails, the invite has lost a use, which is
// the safe side.
func (k *Kube) refund(ctx context.Context, api API, uses inviteUses) {
	for id, count := range uses {
		_ = k.addUses(ctx, api, id, -count)
	}
}

func (k *Kube) addPendingUses(uses inviteUses) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for id, count := range uses {
		k.pendingUses[id] += count
	}
}

// writePendingUses leaves what it cannot write for the next call.
func (k *Kube) writePendingUses(ctx context.Context, api API) {
	k.mu.Lock()
	pending := k.pendingUses
	k.pendingUses = inviteUses{}
	k.mu.Unlock()

	for id, count := range pending {
		if err := k.addUses(ctx, api, id, count); err != nil {
			k.addPendingUses(inviteUses{id: count})
		}
	}
}

// addUses changes an invite's count, whatever else happens to the invite meanwhile.
func (k *Kube) addUses(ctx context.Context, api API, id protocol.InviteID, count int) error {
	name := hashedName(registry.InvitesTable, string(id))
	for {
		old, _ := k.object(name)
		if old.version == "" {
			return nil
		}
		var invite registry.Invite
		if err := json.Unmarshal([]byte(old.Value), &invite); err != nil {
			return err
		}
		invite.Used += count
		data, err := json.Marshal(invite)
		if err != nil {
			return err
		}

		changed := object{name: name}
		changed.Table = old.Table
		changed.Key = old.Key
		changed.Value = string(data)
		if err := k.write(ctx, api, objectWrite{object: changed, version: old.version}); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}
