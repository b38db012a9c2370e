package registry

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// HubState is how far a hub is from serving workers. It is empty for one that does.
type HubState string

// The states.
const (
	// Founding is the first hub's, until it has put its records into the cluster.
	Founding HubState = "founding"
	// Arriving is another's, until it has read them there.
	Arriving HubState = "arriving"
)

// arrivalLimit is how long a server that has been let in can ask again for what it was given.
const arrivalLimit = time.Hour

// Hub is one of several that share the records. Each keeps its own Profile up to date.
type Hub struct {
	// Name is that of its server's Node.
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	State   HubState   `json:"state,omitempty"`
	Added   time.Time  `json:"added"`
	// Key is the TLS key with which it asked to join, while it is arriving.
	Key protocol.Fingerprint `json:"key,omitempty"`
	Profile
}

// Profile is what follows from a hub's own settings and keys.
type Profile struct {
	PublicKey   string               `json:"public-key"`
	Endpoint    string               `json:"endpoint"`
	MTU         int                  `json:"mtu,omitempty"`
	Fingerprint protocol.Fingerprint `json:"fingerprint,omitempty"`
	// Settings is a digest of those that should be the same on all hubs.
	Settings string `json:"settings,omitempty"`
}

func (h Hub) claims() []claim {
	return []claim{nameClaim(h.Name), peerClaim(h.PublicKey), addressClaim(h.Address)}
}

// Shared reports whether the records are the cluster's, and not a single hub's own.
func (r Records) Shared() bool { return r.Hubs.Len() > 0 }

// Roster returns the hubs in the order on which all agree: the oldest first.
func (r Records) Roster() (hubs []Hub) {
	for _, h := range r.Hubs.All() {
		hubs = append(hubs, h)
	}
	slices.SortFunc(hubs, func(a, b Hub) int { return cmp.Or(a.Added.Compare(b.Added), a.Address.Compare(b.Address)) })
	return hubs
}

// HubAt finds a hub by its address on the tunnel.
func (r Records) HubAt(address netip.Addr) (Hub, bool) {
	for _, h := range r.Hubs.All() {
		if h.Address == address {
			return h, true
		}
	}
	return Hub{}, false
}

// WithHub adds a hub, or replaces the one of its name.
func (r Records) WithHub(h Hub) Records {
	if old, found := r.Hubs.Get(h.Name); found {
		r = old.outOf(r)
	}
	r.Freed = r.Freed.Without(h.Address.String())
	return h.into(r)
}

// Arrival returns the hub that this key has been let in as, for as long as it may ask again.
func (r Records) Arrival(key protocol.Fingerprint, now time.Time) (Hub, bool) {
	for _, h := range r.Hubs.All() {
		if h.State == Arriving && h.Key == key && now.Sub(h.Added) < arrivalLimit {
			return h, true
		}
	}
	return Hub{}, false
}

// AdmitHub spends a server's invite, and gives it an address. It takes the Name, Key and Profile of applicant.
func (r Records) AdmitHub(applicant Hub, inviteText string, pool Pool, now time.Time) (Records, error) {
	if _, again := r.Arrival(applicant.Key, now); again {
		return r, nil
	}
	invite, err := r.CheckServerInvite(inviteText, now)
	err = cmp.Or(err, r.CheckHub(applicant, pool))
	if err != nil {
		return r, err
	}
	applicant.Address = r.nextAddress(pool, "")
	if !applicant.Address.IsValid() {
		return r, pool.errFull()
	}
	applicant.State, applicant.Added = Arriving, now.UTC()
	for _, h := range r.Hubs.All() { // A clock that is behind must not put it before the others.
		if !applicant.Added.After(h.Added) {
			applicant.Added = h.Added.Add(time.Millisecond)
		}
	}
	invite.Used++
	r.Invites, r.Cursor = r.Invites.With(invite.ID, invite), applicant.Address
	return r.WithHub(applicant), nil
}

// CheckHub fails if another machine has the name, key or endpoint of a server that wants to join.
func (r Records) CheckHub(applicant Hub, pool Pool) error {
	own, _ := pool.nodeAddresses(applicant.Name)
	if r.holders.Has(nameClaim(applicant.Name)) || len(own) > 0 {
		return fault.Refusal(protocol.NameTaken, "the name "+applicant.Name+" is taken in this cluster",
			"give this machine another hostname; or, if that one is gone, run on a hub: wgjoin hub remove "+
				applicant.Name)
	}
	if r.Holds(applicant.PublicKey) || slices.Contains(pool.Keys, applicant.PublicKey) {
		return fault.Refusal(protocol.KeyTaken, "another peer has this WireGuard key",
			"run `wgjoin hub down`, and join again")
	}
	for _, h := range r.Hubs.All() {
		if h.Endpoint == applicant.Endpoint {
			return fault.Refusal(protocol.NameTaken, "another hub is at "+h.Endpoint,
				"give this machine's own --public-address; or, if that hub is gone, first run `wgjoin hub remove`")
		}
	}
	return nil
}

// RemoveHub frees its address.
func (r Records) RemoveHub(name string) (Records, error) {
	h, found := r.Hubs.Get(name)
	if !found {
		return r, fault.Usage(fmt.Sprintf("there is no hub %.70q", name), "see: wgjoin hub status")
	}
	if r.Hubs.Len() == 1 {
		return r, fault.Usage(name+" is the only hub", "to end the cluster, run there: wgjoin hub down")
	}
	return h.outOf(r).free(h.Address), nil
}

// Alone returns the records as a single hub keeps them for itself.
func (r Records) Alone() Records {
	for _, h := range r.Hubs.All() {
		r = h.outOf(r)
	}
	return r
}
