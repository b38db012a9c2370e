package spec

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// Identity is who a machine is in the cluster.
type Identity struct {
	Name       string
	ProviderID k3sinstall.ProviderID // empty leaves it to k3s
	// Yields says that the ID is only a default, which gives way to one that the Node has already.
	Yields     bool
	ExternalIP netip.Addr
}

func decideIdentity(cfg Settings, facts Facts) (Identity, error) {
	m, instance, saved, joinedName := facts.Machine, facts.Instance, facts.Saved, ""
	if saved.UID != "" {
		joinedName = saved.Name
	}
	name := cmp.Or(cfg.NodeName, m.CertName, joinedName, k3s.LastFlag(k3s.FlagsOf(m.K3sConfig), k3s.FlagNodeName),
		instance.ID, m.UnitName, m.Hostname)
	id := Identity{Name: strings.ToLower(name), ProviderID: instance.ProviderID, ExternalIP: instance.PublicIP}
	if id.ProviderID == "" { // No cloud says who it is.
		if saved.Name == id.Name && (m.CertName != "" || joinedName != "") {
			id.ProviderID = saved.ProviderID
		}
		// What the installer's unit has in either place counts only if it is well-formed.
		fromUnit, _ := k3sinstall.ParseProviderID(k3s.LastFlag(m.UnitFlags, k3s.FlagProviderID))
		id.ExternalIP, _ = netip.ParseAddr(k3s.LastFlag(m.UnitFlags, k3s.FlagNodeExternalIP))
		id.ProviderID = cmp.Or(id.ProviderID, fromUnit, k3sinstall.ExternalProviderID(id.Name))
		id.Yields = cfg.ProviderID == nil
	}
	id.ProviderID, id.ExternalIP = *cmp.Or(cfg.ProviderID, &id.ProviderID), *cmp.Or(cfg.ExternalIP, &id.ExternalIP)
	var problems fault.Problems
	source := "hostname"
	if name != m.Hostname {
		source = "k3s's config or unit"
	}
	problems.Add(string(settings.NodeName), source, k3s.CheckNodeName(id.Name))
	return id, problems.Err()
}

// Meet returns the identity as it is beside a Node that has this provider ID.
func (id Identity) Meet(existing k3sinstall.ProviderID) (Identity, error) {
	switch {
	case id.ProviderID == "" || id.ProviderID == existing:
	case id.Yields:
		id.ProviderID = cmp.Or(existing, k3sinstall.ProviderID("k3s://"+id.Name))
	default:
		return id, &fault.Error{
			Kind: fault.Final, Code: fault.WrongProviderID,
			What: fmt.Sprintf("Node %s already has provider ID %q, not %s", id.Name, existing, id.ProviderID),
			Why: "the ID is fixed when a Node is created, " +
				"and cluster-autoscaler ends an instance whose ID no Node has",
			Fix: fmt.Sprintf("run on the server: wgjoin provider-id repair %s --provider-id %s\nor stop k3s here "+
				"(systemctl stop k3s-agent), and run on the server: kubectl delete node %[1]s", id.Name, id.ProviderID),
		}
	}
	return id, nil
}

func (id Identity) String() string {
	text := "node " + id.Name
	if id.ProviderID != "" {
		text += ", provider ID " + string(id.ProviderID)
	}
	if id.ExternalIP.IsValid() {
		text += ", external IP " + id.ExternalIP.String()
	}
	return text
}

// ClonedFrom returns the other instance that this disk's identity belongs to, or "".
func (f Facts) ClonedFrom(cfg Settings) string {
	owner := f.Saved.InstanceID
	if f.Saved.Version == 0 && f.Machine.CertNamesInstance && f.Machine.CertName != cfg.NodeName {
		owner = f.Machine.CertName
	}
	if f.Instance.ID == "" || owner == f.Instance.ID {
		return ""
	}
	return owner
}

// Here is what a machine can tell of itself without the settings being sound.
type Here struct {
	// InstanceID is "" if no cloud tells one.
	InstanceID string
	// JoinedAs is the instance ID that a join has confirmed in this boot.
	JoinedAs string
	Hardware string
}

// Doubt returns why a saved identity may be that of another machine, of whose disk this is a copy, or "".
func (h Here) Doubt(saved state.Node) string {
	switch {
	case saved.Version == 0:
		return "the file that says whose they are is damaged or missing"
	case saved.InstanceID == "" && saved.Hardware != "" && h.Hardware != "" && saved.Hardware != h.Hardware:
		return "they were made on other hardware"
	case saved.InstanceID == "", saved.InstanceID == h.InstanceID:
		return ""
	case h.InstanceID != "":
		return "they are those of instance " + saved.InstanceID + ", and this is " + h.InstanceID
	case h.JoinedAs != saved.InstanceID:
		return "they are those of instance " + saved.InstanceID + ", and no IMDS says that this is it"
	}
	return ""
}

// OwnsExternalIP reports whether the ExternalIP on the Node is wgjoin's to remove, now that the machine has none.
func (s Spec) OwnsExternalIP(onNode string) bool {
	othersSet := k3s.LastFlag(k3s.FlagsOf(s.Machine.K3sConfig), k3s.FlagNodeExternalIP) != ""
	ours := s.Instance.ID != "" && s.ExternalIP == nil || onNode == s.Saved.ExternalIP.String()
	return onNode != "" && !s.Identity.ExternalIP.IsValid() && !othersSet && ours
}
