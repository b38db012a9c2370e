package protocol

import (
	"net/netip"
	"time"
)

const (
	// PeersWait is how long the hub holds a request for peers while it has no news.
	PeersWait = 20 * time.Second
	// PeersLife is how long a worker uses a list that the hub has not confirmed. It bounds how long a
	// removed node can reach a worker that has lost the hub.
	PeersLife = 10 * time.Minute
)

// Ability says whether a worker takes direct paths. It is empty until the worker has made its first offer.
type Ability string

// An ability that is not known counts as SwitchedOff.
const (
	Able        Ability = "on"
	SwitchedOff Ability = "off"
	NoNFTables  Ability = "no-nftables"
)

// Offer is what a worker tells others of itself.
type Offer struct {
	Ability Ability `json:"ability,omitempty"`
	// Local is where the worker listens in its own network, and Network is the cloud's name for that network.
	Local   netip.AddrPort `json:"local,omitzero"`
	Network string         `json:"network,omitempty"`
}

// Worker is a member, as the others know it.
type Worker struct {
	Name      string     `json:"name"`
	Address   netip.Addr `json:"address"`
	PublicKey string     `json:"public-key"`
	// Seen is the endpoint from which its packets reach the hub.
	Seen netip.AddrPort `json:"seen,omitzero"`
	Offer
}

// Cursor names one state of the list. The zero value is that of a worker which has none.
type Cursor struct {
	// Epoch changes at each start of the hub.
	Epoch    string `json:"epoch"`
	Revision uint64 `json:"revision"`
}

// PeersRequest asks for what has changed since a cursor, and so confirms all up to that.
type PeersRequest struct {
	Since Cursor `json:"since"`
	Offer Offer  `json:"offer"`
	// LeaseVersion is that of the worker's lease. The hub refuses with Outdated when the worker needs a new lease.
	LeaseVersion LeaseVersion `json:"terms,omitzero"`
}

// PeersReply brings a list up to date. The list has the worker that asks, too.
type PeersReply struct {
	Cursor Cursor `json:"cursor"`
	// Whole says that Workers replaces the list. Otherwise each replaces any that has its address.
	Whole   bool         `json:"whole,omitempty"`
	Workers []Worker     `json:"workers,omitempty"`
	Gone    []netip.Addr `json:"gone,omitempty"`
	// Off says that the hub allows no direct paths.
	Off bool `json:"off,omitempty"`
	// StaleHubs are the hubs that have lost the cluster's records, and so may not know every worker. A hub that has
	// lost them names only itself. Each reply has the whole list.
	StaleHubs []netip.Addr `json:"behind,omitempty"`
}

var uncallable = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("fd00:ec2::/32"), // EC2's link-local services
}

// Callable reports whether an endpoint can be another machine's. Loopback, link-local and multicast cannot.
func Callable(endpoint netip.AddrPort) bool {
	addr := endpoint.Addr()
	for _, prefix := range uncallable {
		if prefix.Contains(addr) {
			return false
		}
	}
	return addr.IsGlobalUnicast() && !addr.Is4In6() && addr.Zone() == "" && endpoint.Port() != 0
}
