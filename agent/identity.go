package agent

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/wgjoin/wgjoin/internal/cloud/aws/ec2name"
	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// identity is who this machine is in the cluster.
type identity struct {
	name       string
	providerID k3sinstall.ProviderID // empty leaves it to k3s
	// yields says that the ID is only a default, which gives way to one that the Node has already.
	yields     bool
	externalIP netip.Addr
}

func decideIdentity(cfg *config, m *machine, saved state, hostname string) (identity, error) {
	var joinedName string
	if saved.NodeUID != "" {
		joinedName = saved.NodeName
	}
	var id identity
	id.name = cmp.Or(cfg.nodeName, m.certName, joinedName, k3s.LastFlag(m.configFlags(), k3s.FlagNodeName))
	if instance := cfg.instance; instance != nil {
		id.name = strings.ToLower(cmp.Or(id.name, instance.ID))
		id.providerID, id.externalIP = k3sinstall.EC2ProviderID(instance.Zone, instance.ID), instance.PublicIP
	} else {
		id.name = strings.ToLower(cmp.Or(id.name, m.unitName, hostname))
		var kept k3sinstall.ProviderID
		if saved.NodeName == id.name && (m.certName != "" || joinedName != "") {
			kept = saved.ProviderID
		}
		// What the installer's unit has in either place counts only if it is well-formed.
		fromUnit, _ := k3sinstall.ParseProviderID(k3s.LastFlag(m.unitFlags, k3s.FlagProviderID))
		id.externalIP, _ = netip.ParseAddr(k3s.LastFlag(m.unitFlags, k3s.FlagNodeExternalIP))
		id.providerID, id.yields = cmp.Or(kept, fromUnit, k3sinstall.ExternalProviderID(id.name)), true
	}
	if cfg.providerID.set {
		id.providerID, id.yields = cfg.providerID.value, false
	}
	if cfg.externalIP.set {
		id.externalIP = cfg.externalIP.value
	}
	if err := k3s.CheckNodeName(id.name); err != nil {
		return id, fault.Problems{{Field: string(settings.NodeName), Source: "hostname", Message: err.Error()}}
	}
	return id, nil
}

// meet reconciles the identity with the provider ID that its Node has.
func (id *identity) meet(existing k3sinstall.ProviderID) error {
	switch {
	case id.providerID == "" || id.providerID == existing:
	case id.yields:
		id.providerID = cmp.Or(existing, k3sinstall.ProviderID("k3s://"+id.name))
	default:
		return &fault.Error{
			Kind: fault.Final,
			What: fmt.Sprintf("Node %s already has provider ID %q, not %s", id.name, existing, id.providerID),
			Why:  "the ID is fixed when a Node is created, and cluster-autoscaler ends an instance whose ID no Node has",
			Fix: fmt.Sprintf("run on the server: wgjoin provider-id repair %s --provider-id %s\n"+
				"or stop k3s here (systemctl stop k3s-agent), and run on the server: kubectl delete node %[1]s", id.name, id.providerID),
		}
	}
	return nil
}

func (id identity) String() string {
	text := "node " + id.name
	if id.providerID != "" {
		text += ", provider ID " + string(id.providerID)
	}
	if id.externalIP.IsValid() {
		text += ", external IP " + id.externalIP.String()
	}
	return text
}

// clonedFrom returns the other instance that this disk's identity belongs to, or "".
func clonedFrom(cfg *config, m *machine, saved state) string {
	owner := saved.InstanceID
	if saved.Version == 0 && m.certName != cfg.nodeName && ec2name.InstanceID.MatchString(m.certName) {
		owner = m.certName
	}
	if cfg.instance == nil || owner == cfg.instance.ID {
		return ""
	}
	return owner
}

// setAside moves away everything that would let this machine pass for owner. The state
// goes last, by being replaced, so that a run which is cut short starts over.
func (j *join) setAside(owner string) plan.Change {
	dir := filepath.Join(j.root.at(setAsideDir), filepath.Base(owner))
	return plan.Change{What: fmt.Sprintf("move the identity of instance %s, from which this disk was cloned, to %s", owner, dir), Apply: func(ctx context.Context) error {
		if err := j.haltK3s(ctx); err != nil {
			return err
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		files := append([]string{j.root.at(envFile), j.root.at(enrolmentFile), j.machine.agent.PasswordFile()}, j.machine.agent.CredentialFiles()...)
		for _, path := range append(files, j.root.at(stateFile)) {
			if disk.Exists(path) {
				if err := disk.Copy(path, filepath.Join(dir, filepath.Base(path)), 0o600); err != nil {
					return err
				}
			}
		}
		if err := disk.Remove(files...); err != nil {
			return err
		}
		return j.state.save(j.root)
	}}
}

func (j *join) identityStep(ctx context.Context) (string, error) {
	err := plan.Apply(ctx, j.identityChanges(), j.sink)
	if err == nil {
		j.workAhead(ctx)
	}
	return j.identity.String(), err
}

func (j *join) identityChanges() []plan.Change {
	if j.clonedOf == "" {
		return nil
	}
	return []plan.Change{j.setAside(j.clonedOf)}
}
