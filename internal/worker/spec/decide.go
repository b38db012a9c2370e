package spec

import (
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// tokenMargin is the least life with which a saved token is worth starting k3s on.
const tokenMargin = 5 * time.Minute

// NeedsToken reports whether k3s has no certificate of its own that it could start with.
func (s Spec) NeedsToken(now time.Time) bool {
	return s.Machine.CertName != s.Identity.Name || !now.Before(s.Machine.CertExpires)
}

// LeaseNeed says whether an attempt asks the hub.
type LeaseNeed int

const (
	// UseSaved goes on with the lease on the disk.
	UseSaved LeaseNeed = iota
	// ShouldAsk goes on with the lease on the disk only if the hub does not answer.
	ShouldAsk
	// MustAsk fails if the hub does not answer.
	MustAsk
)

// LeaseNeed takes whether the last attempt has failed, or its join has stopped working: the lease may be why.
func (s Spec) LeaseNeed(retrying bool, now time.Time) LeaseNeed {
	saved := s.Enrolment
	renamed := s.Saved.Name != s.Identity.Name
	lacksToken := s.NeedsToken(now) && saved.TokenExpires.Sub(now) < tokenMargin
	switch {
	case saved.Lease == nil, renamed, lacksToken:
		return MustAsk
	case retrying, !saved.IsWith(s.Hubs):
		return ShouldAsk
	default:
		return UseSaved
	}
}

// Situation is what an attempt has found of k3s, at the server and here.
type Situation struct {
	Cluster k3sinstall.Cluster
	// Starting says that k3s may be between getting its certificate and making its Node.
	Starting bool
	// OtherCA says that k3s last started with another CA than the server has now.
	OtherCA bool
	// StalePods says that the pods here have addresses outside their Node's range.
	StalePods bool
}

// Depth is how much of k3s must be undone. Each depth includes the ones before it.
type Depth int

const (
	// Keep leaves k3s as it is.
	Keep Depth = iota
	// Restart stops k3s, and leaves the pods running.
	Restart
	// ClearPods also ends the containers, and removes the pod network.
	ClearPods
	// Forget also removes the certificates. A valid one without its Node would keep k3s out for ever.
	Forget
)

// Remedy is what k3s needs beside the right flags, and why.
type Remedy struct {
	Depth Depth
	Why   string
}

// Remedy ends pods only if the server confirms that their Node, or their cluster, is another. A 401 alone does not.
func (s Spec) Remedy(found Situation, now time.Time) Remedy {
	hasCertificate := s.Machine.CertName != ""
	expires := s.Machine.CertExpires
	renamed := s.Machine.CertName != s.Identity.Name
	nodeIsGone := found.Cluster.Forgotten && !found.Cluster.Rejected && !found.Starting

	switch {
	case hasCertificate && (renamed || nodeIsGone):
		return Remedy{Depth: Forget, Why: "its Node is new"}
	case hasCertificate && found.Cluster.Rejected && found.OtherCA:
		return Remedy{Depth: Forget, Why: "the server has a new CA, and does not accept the old one's certificates"}
	case found.StalePods:
		return Remedy{Depth: ClearPods, Why: "its Node has another pod range"}
	case !hasCertificate || found.Starting:
		return Remedy{Depth: Keep}
	case found.OtherCA:
		return Remedy{Depth: Restart, Why: "the server has a new CA"}
	case found.Cluster.Rejected:
		return Remedy{Depth: Restart, Why: "the server does not accept its certificate"}
	case !now.Before(expires):
		return Remedy{Depth: Restart, Why: "its certificates have expired"}
	case k3s.RenewalDue(expires, k3s.WorkerMargin(s.Identity.Name), now):
		why := fmt.Sprintf("its certificates have %d days left", k3s.DaysLeft(expires, now))
		return Remedy{Depth: Restart, Why: why}
	default:
		return Remedy{Depth: Keep}
	}
}
