package spec

import "github.com/wgjoin/wgjoin/internal/worker/state"

// ClonedFrom returns the other instance that this disk's identity belongs to, or "".
func (f Facts) ClonedFrom(cfg Settings) string {
	owner := f.Saved.InstanceID
	// A machine that joined without wgjoin has no state, but its certificate may name an instance.
	if f.Saved.Version == 0 && f.Machine.CertNamesInstance && f.Machine.CertName != cfg.NodeName {
		owner = f.Machine.CertName
	}
	if !f.InCloud() || owner == f.Instance.ID {
		return ""
	}
	return owner
}

// Here is what a machine can tell of itself even while its settings are invalid.
type Here struct {
	// InstanceID is "" if no cloud tells one.
	InstanceID string
	// JoinedAs is the instance ID that a join has confirmed in this boot.
	JoinedAs string
	Hardware string
}

// Doubt returns why the saved Node and keys may belong to another machine, of whose disk this is a copy, or "".
func (h Here) Doubt(saved state.Node) string {
	if saved.Version == 0 {
		return "the file that says whose they are is damaged or missing"
	}
	if saved.InstanceID == "" {
		if saved.Hardware != "" && h.Hardware != "" && saved.Hardware != h.Hardware {
			return "they were made on other hardware"
		}
		return ""
	}

	switch {
	case h.InstanceID == saved.InstanceID:
		return ""
	case h.InstanceID != "":
		return "they are those of instance " + saved.InstanceID + ", and this is " + h.InstanceID
	case h.JoinedAs != saved.InstanceID:
		return "they are those of instance " + saved.InstanceID + ", and no IMDS says that this is it"
	default:
		return ""
	}
}
