package checks

import (
	"fmt"
	"strings"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// cluster-autoscaler stops, by default, once more than this many Nodes and more than this share of all are not Ready.
const (
	okUnreadyCount   = 3
	okUnreadyPercent = 45
)

// inventory is the cluster as `doctor` found it. Its checks look at nothing else.
type inventory struct {
	config     config.Hub
	serverName string
	agentless  bool
	version    string
	nodes      []*kube.Node
	leases     map[string]report.Member
}

// find returns what describe says of each Node that it says anything of, and a short list of those.
func (c *inventory) find(describe func(*kube.Node) string) (count int, list string) {
	const most = 5
	var found []string
	for _, node := range c.nodes {
		if text := describe(node); text != "" {
			found = append(found, text)
		}
	}
	if list = strings.Join(found[:min(len(found), most)], ", "); len(found) > most {
		list += fmt.Sprintf(" and %d more", len(found)-most)
	}
	return len(found), list
}

func named(node *kube.Node, condition bool) string {
	if condition {
		return node.Name
	}
	return ""
}

func (c *inventory) checkProviderIDs() (string, error) {
	const fix = "for each, run: wgjoin provider-id repair NODE"
	owners := map[string]string{}
	wrong, list := c.find(func(node *kube.Node) string {
		id, lease := node.ProviderID, c.leases[node.Name]
		_, malformed := k3sinstall.ParseProviderID(id)
		twin := owners[id]
		switch owners[id] = node.Name; {
		case id == "" && node.Uninitialized:
			return ""
		case malformed != nil:
			return fmt.Sprintf("%s has %q", node.Name, id)
		case lease.InstanceID != "" && lease.ProviderID != "" && id != lease.ProviderID:
			return fmt.Sprintf("%s has %s for %s", node.Name, id, lease.ProviderID)
		case twin != "":
			return node.Name + " has the ID of " + twin
		}
		return ""
	})
	if wrong > 0 {
		return "", &fault.Error{What: "wrong provider IDs: " + list, Why: "the autoscaler ends an instance whose ID no Node has after 15 minutes, with no drain", Fix: fix}
	}
	foreign, list := c.find(func(node *kube.Node) string {
		return named(node, node.ProviderID != "" && !strings.HasPrefix(node.ProviderID, "aws:"))
	})
	if foreign > 0 {
		return "", doctor.Warn(&fault.Error{What: "provider IDs that are not in AWS's form: " + list, Why: "an autoscaler before 1.33 then scales nothing; later ones skip those Nodes", Fix: fix})
	}
	return "every Node has one that the autoscaler takes", nil
}

func (c *inventory) checkDead() (string, error) {
	dead, list := c.find(func(node *kube.Node) string { return named(node, !node.Ready && !node.ScaledDown) })
	failure := &fault.Error{
		What: fmt.Sprintf("%d of %d Nodes are not Ready: %s", dead, len(c.nodes), list),
		Why:  fmt.Sprintf("the autoscaler stops at more than %d and more than %d%%, counting Nodes from when they are 15 minutes old", okUnreadyCount, okUnreadyPercent),
		Fix:  "for each that is gone for good, run `wgjoin hub remove --forget NAME`, or if it has no lease `kubectl delete node NAME`",
	}
	if c.config.ReapAfter == 0 {
		failure.Fix += "\nreaping is off; turn it on with: wgjoin hub init --reap-after 5m"
	}
	switch {
	case dead > okUnreadyCount && 100*dead > okUnreadyPercent*len(c.nodes):
		return "", failure
	case dead > 0:
		return "", doctor.Warn(failure)
	}
	return "none counts against the autoscaler's limits", nil
}

func (c *inventory) checkUnleased() (string, error) {
	unleased := func(node *kube.Node) bool {
		_, leased := c.leases[node.Name]
		return !leased && node.Name != c.serverName
	}
	const fix = "once such a machine is gone, run: kubectl delete node NAME"
	if dead, list := c.find(func(node *kube.Node) string { return named(node, unleased(node) && !node.Ready) }); dead > 0 {
		return "", &fault.Error{What: "Nodes that are not Ready and have no lease: " + list, Why: "the hub did not enrol them, so it never reaps them", Fix: fix}
	}
	if alive, list := c.find(func(node *kube.Node) string { return named(node, unleased(node)) }); alive > 0 {
		return "", doctor.Warn(&fault.Error{What: "Nodes that have no lease: " + list, Why: "that is right for a static join, but the hub never reaps them", Fix: fix})
	}
	return "every worker has a lease", nil
}

func (c *inventory) checkVersions() (string, error) {
	server, _ := k3sinstall.ParseVersion(c.version) // A version that is no k3s release passes.
	skewed, list := c.find(func(node *kube.Node) string {
		if version, _ := k3sinstall.ParseVersion(node.Version); version.CheckSkew(server) != nil {
			return node.Name + " runs " + node.Version
		}
		return ""
	})
	if skewed > 0 {
		return "", &fault.Error{What: "the server runs " + c.version + ", and " + list, Fix: "a worker's minor version must be the server's, or up to three older; upgrade the server first, then the image"}
	}
	return "every Node suits the server", nil
}

// checkAnnounced fails if a Node has told flannel of an address that the tunnel does not carry.
func (c *inventory) checkAnnounced() error {
	stray, list := c.find(func(node *kube.Node) string {
		if node.Flannel.IsValid() && !c.config.Address.Contains(node.Flannel) {
			return node.Name + " at " + node.Flannel.String()
		}
		return ""
	})
	if stray == 0 {
		return nil
	}
	return &fault.Error{What: "flannel runs outside the tunnel on: " + list, Why: "their pods cannot reach those of other nodes", Fix: "give k3s there --flannel-iface=" + c.config.Interface + ", delete flannel.1, and restart it"}
}

func (c *inventory) checkCapacity() (string, error) {
	addresses, ranges := c.config.Capacity(), 0
	for _, pods := range c.config.PodRanges {
		if size := 24; pods.Addr().Is4() { // Each Node gets a /24 unless k3s was told otherwise.
			for _, node := range c.nodes {
				if len(node.PodRanges) > 0 && node.PodRanges[0].Addr().Is4() {
					size = node.PodRanges[0].Bits()
				}
			}
			ranges = 1 << max(size-pods.Bits(), 0)
		}
	}
	text := fmt.Sprintf("%d of %d tunnel addresses and %d of %d pod ranges are in use", len(c.leases), addresses, len(c.nodes), ranges)
	failure := &fault.Error{What: text, Fix: "remove the nodes that are gone, or lower the groups' maximum sizes; neither range can grow"}
	switch used := max(100*len(c.leases)/addresses, 100*len(c.nodes)/max(ranges, 1)); {
	case used >= 100:
		return "", failure
	case used >= 90:
		return "", doctor.Warn(failure)
	}
	return text, nil
}
