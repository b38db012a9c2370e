package reports

import (
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// WireJoinReport returns a stored report, which may be nil, in the form that the node has sent.
func WireJoinReport(stored *registry.JoinReport) *protocol.JoinReport {
	if stored == nil {
		return nil
	}
	report := &protocol.JoinReport{
		WGJoinVersion: stored.WGJoinVersion,
		InstanceType:  stored.InstanceType,
		Zone:          stored.Zone,
		Began:         stored.Began,
		Log:           stored.Log,
	}
	for _, step := range stored.Steps {
		report.Steps = append(report.Steps, protocol.StepTime{Name: step.Name, Seconds: step.Seconds})
	}
	if failure := stored.Failure; failure != nil {
		report.Failure = &fault.Error{Code: failure.Code, What: failure.What, Why: failure.Why, Fix: failure.Fix}
	}
	return report
}

// StoredOffer returns the form of an offer that a lease keeps.
func StoredOffer(offer protocol.Offer) registry.Offer {
	return registry.Offer{Ability: offer.Ability, Local: offer.Local, Network: offer.Network}
}

// WireOffer is the reverse of StoredOffer.
func WireOffer(offer registry.Offer) protocol.Offer {
	return protocol.Offer{Ability: offer.Ability, Local: offer.Local, Network: offer.Network}
}

// StoredLeaseVersion returns the form of a version that a lease keeps.
func StoredLeaseVersion(version protocol.LeaseVersion) registry.LeaseVersion {
	return registry.LeaseVersion{
		MTU:         version.MTU,
		Endpoint:    version.Endpoint,
		PublicKey:   version.PublicKey,
		Fingerprint: version.Fingerprint,
		Retired:     version.Retired,
		Hubs:        version.Hubs,
	}
}

// WireLeaseVersion is the reverse of StoredLeaseVersion.
func WireLeaseVersion(version registry.LeaseVersion) protocol.LeaseVersion {
	return protocol.LeaseVersion{
		MTU:         version.MTU,
		Endpoint:    version.Endpoint,
		PublicKey:   version.PublicKey,
		Fingerprint: version.Fingerprint,
		Retired:     version.Retired,
		Hubs:        version.Hubs,
	}
}
