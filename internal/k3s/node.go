package k3s

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
)

// SeeLog is the remedy for most faults of the agent.
const SeeLog = "see: journalctl -u k3s-agent"

// CheckNodeName fails unless name can be both a Node's name and the value of its hostname label.
func CheckNodeName(name string) error {
	const maxLabelValueLength = 63
	if len(name) > maxLabelValueLength || len(content.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%.70q is not a node name; "+
			"use up to 63 lower-case letters, digits, - and ., with a letter or digit at each end", name)
	}
	return nil
}

// BootID returns the boot ID that a kubelet on this machine reports, or "" if it cannot be read.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// CheckNode fails unless the Node is Ready, and has reported so in this boot and with this address.
func CheckNode(node *kube.Node, address netip.Addr) error {
	failure := &fault.Error{Code: fault.NodeNotReady, Fix: SeeLog}
	switch {
	case node.ReportedByAnother(BootID()):
		failure.What = fmt.Sprintf("Node %s has not reported since this machine booted", node.Name)
	case !node.Ready:
		failure.What = fmt.Sprintf("Node %s is not Ready", node.Name)
		failure.Why = node.Reason
	case node.Uninitialized:
		failure.What = fmt.Sprintf("Node %s is still tainted as uninitialized", node.Name)
		failure.Fix = "k3s's cloud controller removes that taint; see on the server: journalctl -u k3s"
	case !slices.Contains(node.Addresses, address):
		failure.What = fmt.Sprintf("Node %s has the internal addresses %v, not %s", node.Name, node.Addresses, address)
	default:
		return nil
	}
	return failure
}
