// Package registry holds the hub's records and its rules: who is admitted, at which address, and who counts as gone.
// Each rule takes records and the time, and returns new records. None does I/O or reads a clock.
//
// The JSON of these types is the stored format: add fields, and never change or remove one.
package registry

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Records is all that the hub knows, at one moment. It is a value: a change gives a new one.
type Records struct {
	// Revision is the store's count of changes. The rules leave it alone.
	Revision uint64

	Leases  Table[protocol.Fingerprint, Lease]
	Invites Table[protocol.InviteID, Invite]
	Roles   Table[protocol.Role, bool]
	// Bans give the node's name for each TLS key and instance ID that must stay out.
	Bans    Table[string, string]
	Returns Table[protocol.Fingerprint, Return]
	// Peers are people's machines, by name.
	Peers Table[string, Peer]
	// Hubs are by their names. There are none while a single hub keeps the records for itself.
	Hubs Table[string, Hub]
	// Marks are those of the Nodes that were reaped, by name.
	Marks Table[string, SavedMarks]
	// Freed gives each address that was given back a number, which counts up.
	Freed Table[string, uint64]
	// Cursor is the address that was leased last.
	Cursor netip.Addr
	// History is the nodes that are gone or were refused, oldest first.
	History []Member
	// Gap is the time of which a restore has lost the records.
	Gap Gap

	holders tree[claim, protocol.Fingerprint]
}

// State is where a node stands.
type State string

// The states. The last two are history.
const (
	Joining  State = "joining"
	Ready    State = "ready"
	NotReady State = "not-ready"
	Leaving  State = "leaving"
	Gone     State = "gone"
	Refused  State = "refused"
)

// Member is the part of a lease that stays in the history.
type Member struct {
	Name       string              `json:"name"`
	Address    netip.Addr          `json:"address"`
	State      State               `json:"state"`
	InstanceID string              `json:"instance-id,omitempty"`
	ProviderID string              `json:"provider-id,omitempty"`
	Role       protocol.Role       `json:"role,omitempty"`
	Invite     protocol.InviteID   `json:"invite-id,omitempty"`
	Ephemeral  bool                `json:"ephemeral"`
	Handshake  time.Time           `json:"last-handshake,omitzero"`
	Enrolled   time.Time           `json:"enrolled,omitzero"`
	Joined     time.Time           `json:"joined,omitzero"`
	Ended      time.Time           `json:"ended,omitzero"`
	Step       progress.Step       `json:"last-step,omitempty"`
	Notice     protocol.NoticeKind `json:"notice,omitempty"`
	// CertificateExpires is the node's last word on its kubelet's.
	CertificateExpires time.Time `json:"certificate-expires,omitzero"`
	// Error is also why a node is gone or was refused.
	Error string `json:"last-error,omitempty"`
	// Code is the Error's, if that has one.
	Code fault.Code `json:"last-error-code,omitempty"`
	// Cause is set once the lease is on its way out.
	Cause Cause `json:"cause,omitempty"`
	// LastJoin is its own word on its last join.
	LastJoin *protocol.JoinReport `json:"story,omitempty"`
	// K3sVersion is what its Node last showed.
	K3sVersion string `json:"k3s-version,omitempty"`
	// LeaseVersion are those that it last said it has. A wgjoin that cannot follow a change of them does not say.
	LeaseVersion protocol.LeaseVersion `json:"terms,omitzero"`
	// Instance is its cloud's word on it, while it is quiet. Only a listing has it.
	Instance cloud.InstanceState `json:"-"`
}

// Lease is a node's hold on a name and an address.
type Lease struct {
	Member
	Key          protocol.Fingerprint `json:"key"`
	WireGuardKey string               `json:"wireguard-key"`
	Endpoint     netip.AddrPort       `json:"endpoint,omitzero"`
	// Source is the address from which it enrolled.
	Source netip.Addr `json:"source,omitzero"`
	// TokenID never changes, so that a node cannot have two live tokens.
	TokenID   string `json:"token-id"`
	TokenLive bool   `json:"token-live,omitempty"`
	// NodeUID is the Node that this machine registered, and ReadyUID the last such Node that was seen Ready.
	NodeUID  string `json:"node-uid,omitempty"`
	ReadyUID string `json:"ready-uid,omitempty"`
	// BootID is the boot from which that Node was last seen Ready.
	BootID string `json:"boot-id,omitempty"`
	// Offer is its last word on direct paths.
	Offer protocol.Offer `json:"offer,omitzero"`
	// OwnTaints are those that the node has set itself, as key:Effect with spaces between.
	OwnTaints string `json:"own-taints,omitempty"`
	// Knows is for several hubs.
	Knows Acquaintance `json:"knows,omitzero"`
}

// claim is something that only one lease may have.
type claim string

func (l Lease) claims() []claim {
	return []claim{
		nameClaim(l.Name), peerClaim(l.WireGuardKey), addressClaim(l.Address), tokenClaim(l.TokenID),
		claim("key " + l.Key),
	}
}

func nameClaim(name string) claim        { return claim("name " + name) }
func peerClaim(key string) claim         { return claim("peer " + key) }
func addressClaim(addr netip.Addr) claim { return claim("address " + addr.String()) }
func tokenClaim(id string) claim         { return claim("token " + id) }

func (r Records) holder(c claim) (Lease, bool) {
	key, _ := r.holders.Get(c)
	return r.Leases.Get(key)
}

// ByName finds a lease by its node's name.
func (r Records) ByName(name string) (Lease, bool) { return r.holder(nameClaim(name)) }

// ByPeer finds a lease by its WireGuard key.
func (r Records) ByPeer(key string) (Lease, bool) { return r.holder(peerClaim(key)) }

func (r Records) indexed(l Lease) Records {
	for _, c := range l.claims() {
		r.holders = r.holders.with(c, l.Key)
	}
	return r
}

// claiming is for what a person's machine or a hub holds.
func (r Records) claiming(claims []claim) Records {
	for _, c := range claims {
		r.holders = r.holders.with(c, "") // No lease has that key.
	}
	return r
}

func (r Records) releasing(claims []claim) Records {
	for _, c := range claims {
		r.holders = r.holders.without(c)
	}
	return r
}

// Index makes records that a store has read fit for use. It fails if they cannot be right.
func (r Records) Index() (Records, error) {
	r.holders = tree[claim, protocol.Fingerprint]{}
	for key, l := range r.Leases.All() {
		if l.Key != key || !l.Address.IsValid() || r.holders.Has(addressClaim(l.Address)) {
			return r, fmt.Errorf("the lease of %.70q is not whole", l.Name)
		}
		r = r.indexed(l)
	}
	for _, p := range r.Peers.All() {
		r = r.claiming(p.claims())
	}
	for _, h := range r.Hubs.All() {
		r = r.claiming(h.claims())
	}
	return r, nil
}

// Saved returns the records as they are once a store has written them.
func (r Records) Saved() Records {
	r.Leases, r.Peers, r.Hubs, r.Freed = r.Leases.Saved(), r.Peers.Saved(), r.Hubs.Saved(), r.Freed.Saved()
	r.Invites, r.Roles, r.Bans = r.Invites.Saved(), r.Roles.Saved(), r.Bans.Saved()
	r.Returns, r.Marks = r.Returns.Saved(), r.Marks.Saved()
	return r
}

// Amend changes a lease, unless that is gone or on its way out. The change must leave its claims alone.
func (r Records) Amend(key protocol.Fingerprint, change func(*Lease)) Records {
	if old, found := r.Leases.Get(key); found && old.State != Leaving && old.With(change) != old {
		r.Leases = r.Leases.With(key, old.With(change))
	}
	return r
}

// With returns a changed copy.
func (l Lease) With(change func(*Lease)) Lease {
	change(&l)
	return l
}
