package report

import (
	"net/netip"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Roster is the hubs of a cluster that has several, as one of them sees them. It is zero for a single hub.
type Roster struct {
	// Hubs are in the order in which they relay.
	Hubs []RosterHub `json:"hubs,omitempty"`
	// Quorum says that this hub can read and change the cluster's records.
	Quorum *bool `json:"quorum,omitempty"`
}

// RosterHub is one of several hubs.
type RosterHub struct {
	Name     string     `json:"name"`
	Address  netip.Addr `json:"address"`
	Endpoint string     `json:"endpoint"`
	// Self marks the hub that tells.
	Self bool `json:"self"`
	// Joining says that its `hub join` has yet to finish.
	Joining bool `json:"joining"`
	// InTouch says that it has lately written to the cluster. Without a quorum, that is known of none.
	InTouch bool `json:"in-touch"`
	Reaps   bool `json:"reaps"`
	// Relays marks the one that workers relay through, if they can reach it.
	Relays      bool                 `json:"relays"`
	Fingerprint protocol.Fingerprint `json:"hub-fingerprint,omitempty"`
	// OtherSettings says that some setting which should be the same on all hubs is not as on the one that tells.
	OtherSettings bool `json:"other-settings"`
}
