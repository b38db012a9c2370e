package config

import (
	"crypto/sha256"
	"fmt"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// Hub is the settings and keys of a hub that has been set up. Its own methods describe the hub to others: to workers,
// to the operator, and to the other hubs.
type Hub struct {
	Config
	Identity
}

// Load reads hub.yaml and keys.json. If only the keys cannot be read, it returns the settings beside the error.
func Load(root host.Root) (Hub, error) {
	cfg, err := Read(root)
	if err != nil {
		return Hub{}, err
	}
	identity, found, err := ReadIdentity(root)
	if err != nil {
		return Hub{Config: cfg}, err
	}
	if !found {
		what := "the hub's keys are missing from " + root.At(host.HubState)
		return Hub{Config: cfg}, fault.Refusal("", what, RestoreFix)
	}
	return Hub{Config: cfg, Identity: identity}, nil
}

// Lease returns the part of a lease that is the same for every worker, and that can be known without k3s.
func (h Hub) Lease() protocol.Lease {
	peer := protocol.Peer{PublicKey: h.PublicKey(), Endpoint: h.Endpoint()}
	for _, address := range h.Addresses() {
		peer.AllowedIPs = append(peer.AllowedIPs, address.Masked())
	}

	lease := protocol.Lease{
		MTU:           h.MTU,
		Hubs:          []string{h.Endpoint()},
		Peers:         []protocol.Peer{peer},
		Server:        h.ServerURL(),
		PodRanges:     h.PodRanges,
		ServiceRanges: h.ServiceRanges,
		Retired:       h.Retired,
	}
	// Until the first rotation, the fingerprint in a worker's settings is the only one.
	if h.hasPrevious() || len(h.Retired) > 0 {
		lease.Fingerprint = h.Keys.Fingerprint()
	}
	return lease
}

// Access returns what the operator gives to workers so that they find the hub.
func (h Hub) Access() report.HubAccess {
	return report.HubAccess{
		Hub:         h.Endpoint(),
		Fingerprint: h.Keys.Fingerprint(),
		Previous:    h.PreviousFingerprint(),
	}
}

// Profile returns what the hub says of itself in its record, which the other hubs read.
func (h Hub) Profile() registry.Profile {
	settingsHash := sha256.Sum256([]byte(h.clusterWideSettings()))
	return registry.Profile{
		PublicKey:   h.PublicKey(),
		Endpoint:    h.Endpoint(),
		MTU:         h.MTU,
		Fingerprint: h.Keys.Fingerprint(),
		Settings:    fmt.Sprintf("%.6x", settingsHash),
	}
}
