package state

import (
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Enrolment is an enrolled node's keys, which are saved before it asks, and what the hub last answered.
type Enrolment struct {
	Version int           `json:"version"`
	Keys    protocol.Keys `json:"keys"`
	// Hub is the first hub that the settings name. Hubs has them all, and is saved only if they name several.
	// Read both through Named.
	Hub          string                 `json:"hub"`
	Hubs         []string               `json:"hubs,omitempty"`
	Fingerprints []protocol.Fingerprint `json:"hub-fingerprints"`
	Lease        *protocol.Lease        `json:"lease,omitempty"`
	// Token stays after it has expired, because k3s does not start without one.
	Token        string    `json:"token,omitempty"`
	TokenExpires time.Time `json:"token-expires,omitzero"`
}

// ReadEnrolment returns the zero Enrolment if there is no enrolment.json.
func ReadEnrolment(root host.Root) (Enrolment, error) {
	const fix = "run `wgjoin down` here and `wgjoin hub remove --forget NAME` on the hub, and join again"
	enrolment, found, err := disk.ReadVersioned[Enrolment](root.At(EnrolmentFile), Version, fix)
	if found && !enrolment.Keys.Whole() {
		return Enrolment{}, disk.Damaged(root.At(EnrolmentFile), fix)
	}
	return enrolment, err
}

// WriteEnrolment touches the disk only if enrolment.json differs.
func WriteEnrolment(root host.Root, enrolment Enrolment) error {
	return disk.WriteJSON(root.At(EnrolmentFile), enrolment)
}

// Granted reports whether a hub has ever given these keys a lease.
func (e Enrolment) Granted() bool { return e.Token != "" }

// Trusted returns the hub's keys: the ones that the settings name, as the lease has changed them since.
func (e Enrolment) Trusted() []protocol.Fingerprint { return e.Lease.Trusted(e.Fingerprints) }

// Named returns the hubs that the settings named.
func (e Enrolment) Named() []string {
	if len(e.Hubs) > 0 || e.Hub == "" {
		return e.Hubs
	}
	return []string{e.Hub}
}

// WithNamed returns the enrolment with these as the settings' hubs. There must be at least one.
func (e Enrolment) WithNamed(hubs []string) Enrolment {
	e.Hub = hubs[0]
	e.Hubs = nil
	if len(hubs) > 1 {
		e.Hubs = hubs
	}
	return e
}

// IsWith reports whether settings that name these hubs still mean the enrolment's cluster: they share a hub with the
// settings that the enrolment was made with, or with its roster.
func (e Enrolment) IsWith(hubs []string) bool {
	known := slices.Concat(e.Named(), e.Lease.AllHubs().Endpoints())
	return slices.ContainsFunc(hubs, func(hub string) bool { return slices.Contains(known, hub) })
}

// ForSettings returns the enrolment with which to call the hubs that the settings name now. If those are another
// cluster's, the lease is left out.
func (e Enrolment) ForSettings(hubs []string, fingerprints []protocol.Fingerprint) Enrolment {
	if !e.IsWith(hubs) {
		return Enrolment{Keys: e.Keys, Fingerprints: e.Lease.Trusted(fingerprints)}.WithNamed(hubs)
	}
	e.Fingerprints = fingerprints
	return e.WithNamed(hubs)
}
