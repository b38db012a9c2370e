package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// The checks of the cluster's Nodes.

// cluster-autoscaler stops, by default, once more than this many Nodes and more than this share of all are not Ready.
const (
	okUnreadyCount   = 3
	okUnreadyPercent = 45
)

// find counts the Nodes that match, and lists the first few by their descriptions.
func (f *found) find(match func(*kube.Node) (description string, matches bool)) (count int, list string) {
	var all []string
	for _, node := range f.nodes {
		if description, matches := match(node); matches {
			all = append(all, description)
		}
	}
	return len(all), report.FirstFew(all)
}

func (f *found) checkProviderIDs(doctor.Exam) (string, error) {
	const fix = "for each, run: wgjoin provider-id repair NODE"
	owners := map[string]string{}
	wrong, list := f.find(func(node *kube.Node) (string, bool) {
		id, lease, twin := node.ProviderID, f.leases[node.Name], owners[node.ProviderID]
		_, malformed := k3sinstall.ParseProviderID(id)
		owners[id] = node.Name
		if malformed != nil {
			return fmt.Sprintf("%s has %q", node.Name, id), id != "" || !node.Uninitialized
		}
		if lease.InstanceID != "" && lease.ProviderID != "" && id != lease.ProviderID {
			return fmt.Sprintf("%s has %s for %s", node.Name, id, lease.ProviderID), true
		}
		return node.Name + " has the ID of " + twin, twin != ""
	})
	if wrong > 0 {
		const why = "the autoscaler ends an instance whose ID no Node has after 15 minutes, with no drain"
		return "", &fault.Error{What: "wrong provider IDs: " + list, Why: why, Fix: fix}
	}
	foreign, list := f.find(func(node *kube.Node) (string, bool) {
		return node.Name, node.ProviderID != "" && !strings.HasPrefix(node.ProviderID, "aws:")
	})
	if foreign > 0 {
		const why = "an autoscaler before 1.33 then scales nothing; later ones skip those Nodes"
		what := "provider IDs that are not in AWS's form: " + list
		return "", doctor.Warn(&fault.Error{What: what, Why: why, Fix: fix})
	}
	return "every Node has one that the autoscaler takes", nil
}

func (f *found) checkDead(doctor.Exam) (string, error) {
	dead, list := f.find(func(node *kube.Node) (string, bool) { return node.Name, !node.Ready && !node.ScaledDown })
	failure := &fault.Error{
		What: fmt.Sprintf("%d of %d Nodes are not Ready: %s", dead, len(f.nodes), list),
		Why: fmt.Sprintf("the autoscaler stops at more than %d and more than %d%%, "+
			"counting Nodes from when they are 15 minutes old", okUnreadyCount, okUnreadyPercent),
		Fix: "for each that is gone for good, run `wgjoin hub remove --forget NAME`, " +
			"or if it has no lease `kubectl delete node NAME`",
	}
	if slices.ContainsFunc(f.nodes, func(n *kube.Node) bool { return !n.Ready && f.roster.Has(n.Name) }) {
		failure.Fix += "\nfor a server, run `wgjoin hub remove NAME`, which takes it out of etcd too"
	}
	if f.config.ReapAfter == 0 {
		failure.Fix += "\nreaping is off; turn it on with: wgjoin hub init --reap-after 5m"
	} else {
		failure.Fix += "\nif the hub's journal says that it may have no uplink, see its flag --uplink-probe"
	}
	if dead > okUnreadyCount && 100*dead > okUnreadyPercent*len(f.nodes) {
		return "", failure
	}
	if dead > 0 {
		return "", doctor.Warn(failure)
	}
	return "none counts against the autoscaler's limits", nil
}

func (f *found) checkUnleased(doctor.Exam) (string, error) {
	const fix = "once such a machine is gone, run: kubectl delete node NAME"
	unleased := func(node *kube.Node) bool {
		return f.leases[node.Name].Name == "" && node.Name != f.serverName && !f.roster.Has(node.Name)
	}
	if dead, list := f.find(func(n *kube.Node) (string, bool) { return n.Name, unleased(n) && !n.Ready }); dead > 0 {
		const why = "the hub did not enrol them, or a restore has lost their leases, so it never reaps them"
		return "", &fault.Error{What: "Nodes that are not Ready and have no lease: " + list, Why: why, Fix: fix}
	}
	if alive, list := f.find(func(n *kube.Node) (string, bool) { return n.Name, unleased(n) }); alive > 0 {
		const why = "that is right for a static join, but the hub never reaps them"
		return "", doctor.Warn(&fault.Error{What: "Nodes that have no lease: " + list, Why: why, Fix: fix})
	}
	return "every worker has a lease", nil
}

func (f *found) checkVersions(doctor.Exam) (string, error) {
	server, _ := k3sinstall.ParseVersion(f.version) // A version that is no k3s release passes.
	skewed, list := f.find(func(node *kube.Node) (string, bool) {
		version, _ := k3sinstall.ParseVersion(node.Version)
		return node.Name + " runs " + node.Version, version.CheckSkew(server) != nil
	})
	if skewed > 0 {
		return "", fault.New("the server runs "+f.version+", and "+list, "a worker's minor version must be "+
			"the server's, or up to three older; upgrade the server first, then the image")
	}
	return "every Node suits the server", nil
}

func (f *found) checkFlannel(doctor.Exam) (string, error) {
	link := f.config.Interface
	stray, list := f.find(func(n *kube.Node) (string, bool) {
		return n.Name + " at " + n.Flannel.String(), n.Flannel.IsValid() && !f.config.Address.Contains(n.Flannel)
	})
	if stray > 0 {
		return "", &fault.Error{
			What: "flannel runs outside the tunnel on: " + list, Why: "their pods cannot reach those of other nodes",
			Fix: "give k3s there --flannel-iface=" + link + ", stop it, delete flannel.1, and start it",
		}
	}
	return doctor.CheckOverlay(link,
		"run `wgjoin hub init`, which sets flannel-iface; then stop k3s, delete flannel.1, and start k3s")
}

func (f *found) capacity() (addresses, podRanges report.Usage) {
	ranges, size := 0, 24 // Each Node gets a /24 unless k3s was told otherwise.
	for _, node := range f.nodes {
		if len(node.PodRanges) > 0 && node.PodRanges[0].Addr().Is4() {
			size = node.PodRanges[0].Bits()
		}
	}
	for _, pods := range f.config.PodRanges {
		if pods.Addr().Is4() {
			ranges = 1 << max(size-pods.Bits(), 0)
		}
	}
	return report.Usage{Used: len(f.leases) + len(f.peers) + f.roster.Others(), Total: f.config.Capacity()},
		report.Usage{Used: len(f.nodes), Total: ranges}
}

func (f *found) checkCapacity(doctor.Exam) (string, error) {
	addresses, ranges := f.capacity()
	text := fmt.Sprintf("%s tunnel addresses and %s pod ranges are in use", addresses, ranges)
	failure := fault.New(text,
		"remove the nodes that are gone, or lower the groups' maximum sizes; neither range can grow")
	used := max(100*addresses.Used/addresses.Total, 100*ranges.Used/max(ranges.Total, 1))
	if used >= 100 {
		return "", failure
	}
	if used >= 90 {
		return "", doctor.Warn(failure)
	}
	return text, nil
}
