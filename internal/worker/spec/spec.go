// Package spec works out what a worker should be, from its settings, its instance and what is on its disk.
// It does no I/O: package sources gathers the inputs.
package spec

import (
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// Facts are what is found on and about a machine.
type Facts struct {
	Root     host.Root
	Instance cloud.Instance
	// SettingsOnly says that the user data is settings alone, and so asks nothing of cloud-init.
	SettingsOnly bool
	Machine      Machine
	// Saved and Enrolment are zero on a machine that never joined.
	Saved     state.Node
	Enrolment state.Enrolment
}

// InCloud reports whether a cloud says who the machine is.
func (f Facts) InCloud() bool { return f.Instance.ID != "" }

// Spec is all that a worker should be. It is made once for each attempt to join, and no step changes it.
type Spec struct {
	Settings
	Facts
	// ClonedFrom is the other instance that this disk's identity belongs to, or "". The Facts leave that identity out.
	ClonedFrom string
	// Identity is who the machine means to be. A Node that exists may yet fix its provider ID.
	Identity Identity
	// KnownAccess comes from a static join's settings, or from the saved lease. It is zero until a hub has given one.
	KnownAccess Access
}

// Make decides who the machine is, and reports every problem with that.
func Make(cfg Settings, facts Facts) (Spec, error) {
	clonedFrom := facts.ClonedFrom(cfg)
	if clonedFrom != "" {
		facts = facts.withoutIdentity()
	}
	if !sharesFingerprint(facts.Enrolment, cfg.Fingerprints) { // The saved lease is another hub's.
		facts.Enrolment.Lease = nil
	}

	s := Spec{Settings: cfg, Facts: facts, ClonedFrom: clonedFrom, KnownAccess: cfg.Static.access()}
	var err error
	s.Identity, err = decideIdentity(cfg, facts)
	if err != nil {
		return s, err
	}
	if facts.Enrolment.Lease != nil { // A known node boots while the hub is down.
		s.KnownAccess, err = LeasedAccess(facts.Enrolment, cfg.MTU)
		if err != nil {
			return s, err
		}
	}
	return s, checkExpected(cfg.expected, s.ownFlags(s.Identity, s.KnownAccess)).Err()
}

// withoutIdentity returns the facts of a clone, as they will be once the original's identity is set aside.
func (f Facts) withoutIdentity() Facts {
	f.Saved = state.Node{Version: state.Version, InstanceID: f.Instance.ID, Downloaded: f.Saved.Downloaded}
	f.Enrolment = state.Enrolment{}
	f.Machine.Certificate = nil
	f.Machine.CertName = ""
	f.Machine.CertExpires = time.Time{}
	f.Machine.Env = InstalledEnv{}
	return f
}

func sharesFingerprint(enrolment state.Enrolment, named []protocol.Fingerprint) bool {
	for _, known := range slices.Concat(enrolment.Fingerprints, enrolment.Trusted()) {
		if slices.Contains(named, known) {
			return true
		}
	}
	return false
}

// Warnings name what has no effect, or may go wrong.
func (s Spec) Warnings() []string {
	var warnings []string
	if !s.Machine.WGQuick {
		warnings = s.Static.IgnoredKeys()
	}
	warnings = append(warnings, s.Static.Warnings(s.Machine.ForeignLink)...)
	warnings = append(warnings, s.Machine.Warnings...)
	warnings = append(warnings, s.KnownAgent().Notes...)
	if s.ClonedFrom != "" && !s.Enrols() {
		warnings = append(warnings, "if instance "+s.ClonedFrom+
			" still runs with the same wg-config, the two will take the tunnel from each other")
	}
	return append(warnings, s.SourceWarnings...)
}
