package state

import (
	"cmp"
	"net/netip"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// Node is what a machine remembers from boot to boot. The zero value is a machine that never tried to join.
type Node struct {
	Version int `json:"version"`
	// InstanceID binds the state to an instance, so that a cloned disk is noticed.
	InstanceID string `json:"instance-id,omitempty"`
	// Hardware is the machine that first wrote the state, for `down` to notice a copy where there is no cloud.
	Hardware   string                `json:"hardware,omitempty"`
	Name       string                `json:"node-name,omitempty"`
	ProviderID k3sinstall.ProviderID `json:"provider-id,omitempty"`
	// UID is set once the Node has been seen Ready.
	UID string `json:"node-uid,omitempty"`

	// The fields from Hub to StartK3s let `status` and `down` work without the settings, and so without IMDS.
	Hub        string     `json:"hub,omitempty"`
	Server     string     `json:"server,omitempty"`
	Interface  string     `json:"interface,omitempty"`
	Address    netip.Addr `json:"address,omitzero"`
	ExternalIP netip.Addr `json:"external-ip,omitzero"`
	DataDir    string     `json:"data-dir,omitempty"`
	StartK3s   bool       `json:"start-k3s"`

	// LastGood is where the name of the server's endpoint last led to an answer.
	LastGood resolve.LastGood `json:"last-good,omitzero"`
	// Reserves says that the machine has kept memory and CPU for the system since it first joined.
	Reserves bool `json:"reserves,omitempty"`
	// PendingLabels are the label and taint flags that have come or gone, and that the Node is yet to be told of.
	PendingLabels string `json:"changed-marks,omitempty"`
	// Downloaded is the k3s binary, if wgjoin put it there.
	Downloaded string `json:"downloaded,omitempty"`
}

// ReadNode returns the zero Node if there is no node.json.
func ReadNode(root host.Root) (Node, error) {
	const fix = "if this disk was not cloned from another machine, delete the file: " +
		"the node keeps its name and provider ID; if it was, run: wgjoin down"
	node, _, err := disk.ReadVersioned[Node](root.At(host.NodeState), Version, fix)
	return node, err
}

// WriteNode touches the disk only if node.json differs.
func WriteNode(root host.Root, node Node) error { return disk.WriteJSON(root.At(host.NodeState), node) }

// UpdateNode changes node.json. It never replaces a file that it cannot read.
func UpdateNode(root host.Root, change func(*Node)) error {
	node, err := ReadNode(root)
	if err != nil {
		return err
	}
	change(&node)
	return WriteNode(root, node)
}

// Agent locates the files of the node's k3s.
func (n Node) Agent(root host.Root) k3s.Agent {
	return k3s.Agent{Root: string(root), DataDir: cmp.Or(n.DataDir, k3s.DefaultDataDir)}
}

// Report returns the node as commands print it.
func (n Node) Report() report.Node {
	return report.Node{
		Name:       n.Name,
		ProviderID: string(n.ProviderID),
		InstanceID: n.InstanceID,
		Server:     n.Server,
		Hub:        n.Hub,
		Address:    textOrEmpty(n.Address),
		ExternalIP: textOrEmpty(n.ExternalIP),
	}
}

func textOrEmpty(addr netip.Addr) string {
	if !addr.IsValid() {
		return ""
	}
	return addr.String()
}
