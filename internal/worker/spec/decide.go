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

// The needs.
const (
	// UseSaved goes on with the lease on the disk.
	UseSaved LeaseNeed = iota
	// ShouldAsk does so only if the hub does not answer.
	ShouldAsk
	MustAsk
)

// LeaseNeed takes whether the last attempt has failed, or its join has stopped working: the lease may be why.
func (s Spec) LeaseNeed(retrying bool, now time.Time) LeaseNeed {
	saved := s.Enrolment
	switch {
	case saved.Lease == nil, s.Saved.Name != s.Identity.Name,
		s.NeedsToken(now) && saved.TokenExpires.Sub(now) < tokenMargin:
		return MustAsk
	case retrying, !saved.IsWith(s.Hubs):
		return ShouldAsk
	}
	return UseSaved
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

// Depth is how much of k3s must be undone. Each includes those before it.
type Depth int

// The depths.
const (
	Keep Depth = iota
	// Restart leaves the pods running.
	Restart
	ClearPods
	// Forget also removes the certificates. A valid one without its Node would keep k3s out for ever.
	Forget
)

// Remedy is what k3s needs beside the right flags, and why.
type Remedy struct {
	Depth Depth
	Why   string
}

// Remedy ends pods only on the server's word that their Node, or their cluster, is another. A 401 is no such word.
func (s Spec) Remedy(found Situation, now time.Time) Remedy {
	m, cluster := s.Machine, found.Cluster
	switch {
	case m.CertName == "":
	case m.CertName != s.Identity.Name, cluster.Forgotten && !cluster.Rejected && !found.Starting:
		return Remedy{Forget, "its Node is new"}
	case cluster.Rejected && found.OtherCA:
		return Remedy{Forget, "the server has a new CA, and does not accept the old one's certificates"}
	}
	switch {
	case found.StalePods:
		return Remedy{ClearPods, "its Node has another pod range"}
	case m.CertName == "", found.Starting:
	case found.OtherCA:
		return Remedy{Restart, "the server has a new CA"}
	case cluster.Rejected:
		return Remedy{Restart, "the server does not accept its certificate"}
	case !now.Before(m.CertExpires):
		return Remedy{Restart, "its certificates have expired"}
	case k3s.RenewalDue(m.CertExpires, k3s.WorkerMargin(s.Identity.Name), now):
		return Remedy{Restart, fmt.Sprintf("its certificates have %d days left", k3s.DaysLeft(m.CertExpires, now))}
	}
	return Remedy{}
}
