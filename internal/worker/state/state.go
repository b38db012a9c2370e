// Package state is what a worker keeps on disk. Its JSON is a stored format: add fields, and never change one.
package state

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"os"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// A worker's files, beside those that package host names.
const (
	EnrolmentFile = "/var/lib/wgjoin/enrolment.json"
	InviteFile    = "/var/lib/wgjoin/invite"
	SetAsideDir   = "/var/lib/wgjoin/set-aside"
	// ReadyFile lets k3s start.
	ReadyFile    = "/run/wgjoin/ready"
	LastJoinFile = "/run/wgjoin/last-join.json"
	// LeavingFile is there from when `down` begins to drain until it has left, or taken its notice back.
	LeavingFile = "/run/wgjoin/leaving"
	SocketFile  = "/run/wgjoin/agent.sock"
	PathsSocket = "/run/wgjoin/paths.sock"
	RunLock     = "/run/wgjoin/run.lock"
)

// Version is the format of Node and Enrolment.
const Version = 1

// Node is what a machine remembers from boot to boot. The zero value is one that never tried to join.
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

	// These let `status` and `down` work without the settings, and so without IMDS.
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
	// ChangedMarks are the label and taint flags that have come or gone, and that the Node is yet to be told of.
	ChangedMarks string `json:"changed-marks,omitempty"`
	// Downloaded is the k3s binary, if wgjoin put it there.
	Downloaded string `json:"downloaded,omitempty"`
}

// ReadNode reads node.json.
func ReadNode(root host.Root) (Node, error) {
	node, _, err := disk.ReadVersioned[Node](root.At(host.NodeState), Version, "if this disk was not cloned from "+
		"another machine, delete the file: the node keeps its name and provider ID; if it was, run: wgjoin down")
	return node, err
}

// Agent locates the files of its k3s.
func (n Node) Agent(root host.Root) k3s.Agent {
	return k3s.Agent{Root: string(root), DataDir: cmp.Or(n.DataDir, k3s.DefaultDataDir)}
}

// Report returns it as commands print it.
func (n Node) Report() report.Node {
	address, _ := n.Address.MarshalText() // An address that is not set gives no text.
	external, _ := n.ExternalIP.MarshalText()
	return report.Node{
		Name: n.Name, ProviderID: string(n.ProviderID), InstanceID: n.InstanceID, Server: n.Server, Hub: n.Hub,
		Address: string(address), ExternalIP: string(external),
	}
}

// Enrolment is an enrolled node's keys, which are saved before it asks, and what the hub last answered.
type Enrolment struct {
	Version int           `json:"version"`
	Keys    protocol.Keys `json:"keys"`
	// Hub is the first that the settings name. Hubs are all of them, if they name several.
	Hub          string                 `json:"hub"`
	Hubs         []string               `json:"hubs,omitempty"`
	Fingerprints []protocol.Fingerprint `json:"hub-fingerprints"`
	Lease        *protocol.Lease        `json:"lease,omitempty"`
	// Token stays after it has expired, because k3s does not start without one.
	Token        string    `json:"token,omitempty"`
	TokenExpires time.Time `json:"token-expires,omitzero"`
}

// ReadEnrolment reads enrolment.json.
func ReadEnrolment(root host.Root) (Enrolment, error) {
	const fix = "run `wgjoin down` here and `wgjoin hub remove --forget NAME` on the hub, and join again"
	e, found, err := disk.ReadVersioned[Enrolment](root.At(EnrolmentFile), Version, fix)
	if found && !e.Keys.Whole() {
		return Enrolment{}, disk.Damaged(root.At(EnrolmentFile), fix)
	}
	return e, err
}

// Granted reports whether a hub has ever given these keys a lease.
func (e Enrolment) Granted() bool { return e.Token != "" }

// LastJoin is the last attempt of this boot that did something or failed.
type LastJoin struct {
	Join report.Join `json:"join"`
	// Node stands in for node.json until a join gets far enough to save that.
	Node Node `json:"node"`
}

// Launch is the content of the ready file: digests of what k3s was last started with.
type Launch struct {
	// Running covers what a running k3s must be restarted for. That includes the
	// link's ifindex, because flannel does not survive a link that was made anew.
	Running string `json:"running"`
	// Joining covers what matters only until the Node exists: token and provider ID.
	Joining string `json:"joining"`
}

// ReadLastJoin and ReadLaunch take a file that cannot be read for one that is not there: the next join replaces it.
func ReadLastJoin(root host.Root) (LastJoin, bool) { return readJSON[LastJoin](root.At(LastJoinFile)) }

// ReadLaunch reads the ready file.
func ReadLaunch(root host.Root) (Launch, bool) { return readJSON[Launch](root.At(ReadyFile)) }

func readJSON[T any](path string) (value T, found bool) {
	data, err := os.ReadFile(path)
	found = err == nil && json.Unmarshal(data, &value) == nil
	return value, found
}
