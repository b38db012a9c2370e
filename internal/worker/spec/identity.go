package spec

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// Identity is who a machine is in the cluster.
type Identity struct {
	Name       string
	ProviderID k3sinstall.ProviderID // empty leaves it to k3s
	// Yields says that the provider ID is only a default, which gives way to one that the Node has already.
	Yields     bool
	ExternalIP netip.Addr
}

func decideIdentity(cfg Settings, facts Facts) (Identity, error) {
	name := chooseName(cfg, facts)
	id := Identity{
		Name:       strings.ToLower(name),
		ProviderID: facts.Instance.ProviderID,
		ExternalIP: facts.Instance.PublicIP,
	}
	if id.ProviderID == "" { // No cloud says who the machine is.
		id.ProviderID = providerIDWithoutCloud(id.Name, facts)
		id.Yields = cfg.ProviderID == nil
		// The installer's unit counts only if its address is well-formed.
		id.ExternalIP, _ = netip.ParseAddr(k3s.LastFlag(facts.Machine.UnitFlags, k3s.FlagNodeExternalIP))
	}
	if cfg.ProviderID != nil {
		id.ProviderID = *cfg.ProviderID
	}
	if cfg.ExternalIP != nil {
		id.ExternalIP = *cfg.ExternalIP
	}

	source := "hostname"
	if name != facts.Machine.Hostname {
		source = "k3s's config or unit"
	}
	var problems fault.Problems
	problems.Add(string(settings.NodeName), source, k3s.CheckNodeName(id.Name))
	return id, problems.Err()
}

// chooseName takes the first name that is set. A name that the machine has joined under comes before any default.
func chooseName(cfg Settings, facts Facts) string {
	var joinedAs string
	if facts.Saved.UID != "" {
		joinedAs = facts.Saved.Name
	}
	return cmp.Or(
		cfg.NodeName,
		facts.Machine.CertName,
		joinedAs,
		k3s.LastFlag(k3s.FlagsOf(facts.Machine.K3sConfig), k3s.FlagNodeName),
		facts.Instance.ID,
		facts.Machine.UnitName,
		facts.Machine.Hostname,
	)
}

func providerIDWithoutCloud(name string, facts Facts) k3sinstall.ProviderID {
	saved := facts.Saved
	hasJoined := facts.Machine.CertName != "" || saved.UID != ""
	if hasJoined && saved.Name == name && saved.ProviderID != "" {
		return saved.ProviderID
	}
	if id, err := k3sinstall.ParseProviderID(k3s.LastFlag(facts.Machine.UnitFlags, k3s.FlagProviderID)); err == nil {
		return id
	}
	return k3sinstall.ExternalProviderID(name)
}

// Reconcile returns the identity as it is beside a Node that has this provider ID.
func (id Identity) Reconcile(existing k3sinstall.ProviderID) (Identity, error) {
	if id.ProviderID == "" || id.ProviderID == existing {
		return id, nil
	}
	if id.Yields {
		id.ProviderID = cmp.Or(existing, k3sinstall.ProviderID("k3s://"+id.Name))
		return id, nil
	}
	return id, &fault.Error{
		Kind: fault.Final,
		Code: fault.WrongProviderID,
		What: fmt.Sprintf("Node %s already has provider ID %q, not %s", id.Name, existing, id.ProviderID),
		Why:  "the ID is fixed when a Node is created, and cluster-autoscaler ends an instance whose ID no Node has",
		Fix: fmt.Sprintf("run on the server: wgjoin provider-id repair %s --provider-id %s\nor stop k3s here "+
			"(systemctl stop k3s-agent), and run on the server: kubectl delete node %[1]s", id.Name, id.ProviderID),
	}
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

// OwnsExternalIP reports whether the ExternalIP on the Node is wgjoin's to remove, now that the machine has none.
func (s Spec) OwnsExternalIP(onNode string) bool {
	if onNode == "" || s.Identity.ExternalIP.IsValid() {
		return false
	}
	if k3s.LastFlag(k3s.FlagsOf(s.Machine.K3sConfig), k3s.FlagNodeExternalIP) != "" {
		return false
	}
	leftToCloud := s.InCloud() && s.ExternalIP == nil
	return leftToCloud || onNode == s.Saved.ExternalIP.String()
}
