package registry

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	// sessionLife is how long WireGuard accepts a handshake's keys.
	sessionLife = 180 * time.Second
	// settleTime is how long after an enrolment, or the hub's start, a missing handshake proves nothing.
	settleTime = 30 * time.Second
)

// Right is what a lease is granted for.
type Right string

// The rights.
const (
	ByRole   Right = "role"
	ByInvite Right = "invite"
	ByReturn Right = "return"
	// ByKubelet is the right of a worker whose lease a restore has lost.
	ByKubelet Right = "kubelet"
)

// Applicant is a key that asks for a lease.
type Applicant struct {
	Key    protocol.Fingerprint
	Source netip.Addr
	protocol.Request
	// Role is set once the cloud has confirmed the request's proof.
	Role protocol.Role
	// Orphan says that it has proved to be the kubelet of a Node whose lease a restore has lost.
	Orphan bool
	// TokenID is random.
	TokenID string
	// Knows is what the reply will tell it.
	Knows Acquaintance
}

func (a Applicant) instanceID() string {
	if a.Role != "" {
		return a.Name
	}
	return a.InstanceID
}

// ErrUnknown refuses a key that has no lease.
var ErrUnknown = fault.Refusal(protocol.UnknownKey, "the hub does not know this machine", "")

// Member returns a key's lease. It fails for a key that is banned, is on its way out, or has none.
func (r Records) Member(key protocol.Fingerprint) (Lease, error) {
	l, found := r.Leases.Get(key)
	banned := r.checkBans(string(key))
	switch {
	case banned != nil:
		return l, banned
	case !found:
		return l, ErrUnknown
	case l.State == Leaving:
		return l, &fault.Error{Code: protocol.Unavailable, What: "the hub is still removing this machine's last Node"}
	}
	return l, nil
}

// Renew is Member for a request, which must be for the same name and WireGuard key as the first.
func (r Records) Renew(a Applicant) (Lease, error) {
	l, err := r.Member(a.Key)
	if err == nil && (l.Name != a.Name || l.WireGuardKey != a.WireGuardKey) {
		what := "this machine is enrolled as " + l.Name + ", and cannot change its name or key"
		err = fault.Refusal(protocol.WrongIdentity, what, "run `wgjoin down`, and join again")
	}
	return l, err
}

func (r Records) checkBans(keys ...string) error {
	for _, key := range keys {
		if name, banned := r.Bans.Get(key); banned {
			return fault.Refusal(protocol.Removed, "this machine was removed from the cluster",
				"to let it join again, run on the hub: wgjoin hub remove --forget "+name)
		}
	}
	return nil
}

// RightOf returns what a new key may join by, and any invite behind that. ByRole has yet to be proved.
func (r Records) RightOf(a Applicant, now time.Time) (Right, Invite, error) {
	back, found := r.Returns.Get(a.Key)
	invite, holds := r.stands(back, now)
	switch {
	case found && holds && back.Name == a.Name:
		return ByReturn, invite, nil
	case a.Invite != "":
		if invite, err := r.CheckInvite(a.Invite, now); err == nil || !a.Orphan || invite.Revoked {
			return ByInvite, invite, err
		}
		return ByKubelet, Invite{}, nil
	case len(a.Proofs) > 0:
		return ByRole, Invite{}, nil
	case a.Orphan:
		return ByKubelet, Invite{}, nil
	}
	return "", Invite{}, fault.Refusal(protocol.UnknownKey,
		"the hub does not know this machine, and it has no invite", "get one on the hub with: wgjoin hub invite")
}

// NameTaken refuses a name that another machine has.
func NameTaken(name string) error {
	return fault.Refusal(protocol.NameTaken, "the name "+name+" is taken in this cluster",
		"set another node-name; or, if that machine is gone, run on the hub: wgjoin hub remove --forget "+name+
			" (or, if it never enrolled: kubectl delete node "+name+")")
}

// Rival returns the other lease that has the applicant's name, if there is one, and fails unless that can give
// way: it is leaving already, the cloud has named the applicant as that very instance, or it is from before a restore.
func (r Records) Rival(a Applicant) (rival Lease, found bool, err error) {
	rival, found = r.ByName(a.Name)
	found = found && rival.Key != a.Key
	err = r.checkBans(string(a.Key), a.instanceID())
	if err == nil && found && rival.State != Leaving &&
		a.Role == "" && !a.Orphan {
		err = NameTaken(a.Name)
	}
	return rival, found, err
}

// Replace starts the removal of an instance's old lease, unless its tunnel may be alive.
// The hub has watched that since watchedSince, and last saw a handshake at handshake.
func (r Records) Replace(old Lease, handshake, watchedSince, now time.Time) (Records, error) {
	if now.Sub(handshake) < sessionLife || now.Sub(old.Enrolled) < settleTime || now.Sub(watchedSince) < settleTime {
		return r, &fault.Error{
			Code: protocol.InstanceAlive,
			What: "the instance " + old.Name + " has enrolled with another key, whose tunnel is alive",
			Fix: "if that key was lost, this mends itself in 3 minutes; " +
				"if not, something else holds the instance's role credentials",
		}
	}
	return r.StartRemoval(old.Key, Replaced, "replaced by a new key of the same instance", false), nil
}

// Admit gives the applicant a lease from the pool. The Right is empty if its own earlier request has got it one.
func (r Records) Admit(a Applicant, pool Pool, now time.Time) (Records, Right, error) {
	if _, err := r.Renew(a); !errors.Is(err, ErrUnknown) {
		return r, "", err
	}
	right, invite, err := r.RightOf(a, now)
	err = cmp.Or(err, r.checkBans(a.instanceID()))
	if err != nil {
		return r, "", err
	}
	address := r.nextAddress(pool, a.Name)
	switch {
	case right == ByRole && !r.Roles.Has(a.Role):
		return r, "", fault.Refusal(protocol.RoleRefused, "the hub no longer allows the role "+string(a.Role), "")
	case r.holders.Has(nameClaim(a.Name)):
		return r, "", NameTaken(a.Name)
	case r.holders.Has(peerClaim(a.WireGuardKey)), slices.Contains(pool.Keys, a.WireGuardKey):
		return r, "", fault.Refusal(protocol.KeyTaken, "another peer has this WireGuard key",
			"run `wgjoin down`, and join again")
	case r.holders.Has(tokenClaim(a.TokenID)):
		return r, "", &fault.Error{Code: protocol.Unavailable, What: "the hub drew a token ID that is in use"}
	case !address.IsValid():
		return r, "", pool.errFull()
	case right == ByInvite:
		invite.Used++
		r.Invites = r.Invites.With(invite.ID, invite)
	}
	l := Lease{
		Key: a.Key, WireGuardKey: a.WireGuardKey, Source: a.Source, TokenID: a.TokenID, TokenLive: true, Knows: a.Knows,
	}
	l.Member = Member{
		Name: a.Name, Address: address, State: Joining, InstanceID: a.instanceID(), ProviderID: a.ProviderID,
		Role: a.Role, Invite: invite.ID, Enrolled: now.UTC(),
		Ephemeral: right == ByRole || invite.Ephemeral || invite.ID == "" && a.Ephemeral,
	}
	l = r.resuming(l, a.Taints, now)
	r.Cursor, r.Returns = address, r.Returns.Without(l.Key)
	return r.withLease(l).withoutRefusal(l.Name), right, nil
}
