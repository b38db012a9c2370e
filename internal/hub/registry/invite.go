package registry

import (
	"crypto/subtle"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Invite is a right to join. Only the hash of its secret is kept.
type Invite struct {
	ID protocol.InviteID `json:"id"`
	// Uses is 0, and Expires zero, where there is no limit.
	Uses      int       `json:"uses"`
	Used      int       `json:"used"`
	Expires   time.Time `json:"expires,omitzero"`
	Ephemeral bool      `json:"ephemeral"`
	Revoked   bool      `json:"revoked"`
	Hash      []byte    `json:"hash"`
	// Server says that it lets a server in, and no worker.
	Server bool `json:"server,omitempty"`
}

// Spent says why the invite no longer serves at now, or "" if it does.
func (i Invite) Spent(now time.Time) string {
	switch {
	case i.Revoked:
		return "revoked"
	case i.Uses > 0 && i.Used >= i.Uses:
		return "used up"
	case !i.Expires.IsZero() && now.After(i.Expires):
		return "expired"
	}
	return ""
}

// CheckInvite returns the invite in text, if that is this hub's, is for workers, and still serves.
func (r Records) CheckInvite(text string, now time.Time) (Invite, error) {
	return r.checkInvite(text, false, now)
}

// CheckServerInvite is CheckInvite for a server.
func (r Records) CheckServerInvite(text string, now time.Time) (Invite, error) {
	return r.checkInvite(text, true, now)
}

func (r Records) checkInvite(text string, server bool, now time.Time) (Invite, error) {
	command := "wgjoin hub invite"
	if server {
		command += " --server"
	}
	given, err := protocol.ParseInvite(text)
	stored, _ := r.Invites.Get(given.ID)
	if err != nil || subtle.ConstantTimeCompare(stored.Hash, given.Hash()) != 1 {
		return stored, fault.Refusal(protocol.BadInvite, "the hub did not make this invite",
			"get one on this hub with: "+command)
	}
	why := stored.Spent(now)
	if stored.Server != server {
		why = map[bool]string{true: "for a server", false: "for workers"}[stored.Server]
	}
	if why != "" {
		return stored, fault.Refusal(protocol.BadInvite, fmt.Sprintf("the invite %s is %s", stored.ID, why),
			"get another on the hub with: "+command)
	}
	return stored, nil
}

// AllowedRoles lists the roles whose instances may join.
func (r Records) AllowedRoles() []protocol.Role {
	return slices.Sorted(maps.Keys(maps.Collect(r.Roles.All())))
}

const (
	returnWindow = 30 * 24 * time.Hour
	// maxShared bounds the returns of invites without a limit, which a
	// group can use for ever. Its instances have the invite in their user data.
	maxShared = 250
)

// Return is the right of a node without a role, which was removed for its silence, to come back by its key.
type Return struct {
	Name       string            `json:"name"`
	InstanceID string            `json:"instance-id,omitempty"`
	Invite     protocol.InviteID `json:"invite-id"`
	Since      time.Time         `json:"since"`
}

// stands returns the invite that the return goes back to, and whether the return still holds.
func (r Records) stands(back Return, now time.Time) (Invite, bool) {
	invite, _ := r.Invites.Get(back.Invite)
	return invite, now.Sub(back.Since) < returnWindow && !invite.Revoked
}

// allowReturn also forgets the returns that no longer hold.
func (r Records) allowReturn(l Lease, now time.Time) Records {
	var shared int
	var oldestKey protocol.Fingerprint
	var oldest time.Time
	for key, back := range r.Returns.All() {
		if invite, holds := r.stands(back, now); !holds {
			r.Returns = r.Returns.Without(key)
		} else if invite.Uses == 0 {
			shared++
			if shared == 1 || back.Since.Before(oldest) {
				oldestKey, oldest = key, back.Since
			}
		}
	}
	if shared >= maxShared {
		r.Returns = r.Returns.Without(oldestKey)
	}
	r.Returns = r.Returns.With(l.Key, Return{l.Name, l.InstanceID, l.Invite, now.UTC()})
	return r
}
