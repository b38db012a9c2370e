package report

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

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

// Self returns the hub that tells.
func (r Roster) Self() RosterHub {
	if i := slices.IndexFunc(r.Hubs, func(h RosterHub) bool { return h.Self }); i >= 0 {
		return r.Hubs[i]
	}
	return RosterHub{}
}

// Others counts the hubs beside that one.
func (r Roster) Others() int { return max(len(r.Hubs)-1, 0) }

// Has reports whether a hub has this name.
func (r Roster) Has(name string) bool {
	return slices.ContainsFunc(r.Hubs, func(h RosterHub) bool { return h.Name == name })
}

// InCluster reports whether the hub keeps its records in the cluster, where other hubs can share them.
func (r Roster) InCluster() bool { return r.Quorum != nil }

// HasQuorum is false for a single hub too.
func (r Roster) HasQuorum() bool { return r.Quorum != nil && *r.Quorum }

func (r Roster) writeRows(sheet sheet) {
	if len(r.Hubs) == 0 {
		return
	}
	quorum := pick(r.Quorum == nil, "", pick(r.HasQuorum(), ", with a quorum", "; this one has no quorum"))
	sheet.row("Hubs", fmt.Sprint(len(r.Hubs), quorum))
	for _, h := range r.Hubs {
		facts := []string{
			h.Address.String() + " at " + h.Endpoint, pick(h.Self, "this one", ""), pick(h.Joining, "joining", ""),
			pick(r.HasQuorum() && !h.InTouch && !h.Joining, "out of touch", ""),
			pick(h.Relays, "relays", ""), pick(h.Reaps, "reaps", ""),
		}
		sheet.row("  "+h.Name, strings.Join(slices.DeleteFunc(facts, func(f string) bool { return f == "" }), ", "))
	}
}
