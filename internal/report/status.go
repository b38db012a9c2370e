package report

import (
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
)

// Status is the result of `status` on a worker.
type Status struct {
	Healthy  bool           `json:"healthy"`
	Problems []*fault.Error `json:"problems"`
	// Agent says that `wgjoin run` is running.
	Agent  bool    `json:"agent-running"`
	Node   *Node   `json:"node,omitempty"`
	Tunnel *Tunnel `json:"tunnel,omitempty"`
	// K3s is systemd's state of k3s-agent.service, or "unmanaged".
	K3s       string `json:"k3s,omitempty"`
	NodeReady bool   `json:"node-ready"`
	LastJoin  *Join  `json:"last-join,omitempty"`
	// Peers are the other workers with which this worker has traffic.
	Peers []Peer `json:"peers"`
	// Hubs is empty unless the cluster has several. They are in the order in which they take over as relay.
	Hubs []KnownHub `json:"hubs,omitempty"`
	// Warnings leave the worker healthy.
	Warnings []*fault.Error `json:"warnings,omitempty"`
}

// KnownHub is one of several hubs, as a worker finds it.
type KnownHub struct {
	Name     string     `json:"name"`
	Address  netip.Addr `json:"address"`
	Endpoint string     `json:"endpoint"`
	// Answers says that the hub answers through the tunnel.
	Answers bool `json:"answers"`
	// Relays says that the hub carries this worker's traffic to other workers.
	Relays bool `json:"relays"`
}

func (h KnownHub) String() string {
	state := "does not answer"
	if h.Answers {
		state = "answers"
	}
	if h.Relays {
		state += ", relays"
	}
	return fmt.Sprintf("%s (%s) at %s, %s", h.Name, h.Address, h.Endpoint, state)
}

// Tunnel is the link, and its session with the server.
type Tunnel struct {
	Interface string `json:"interface"`
	Up        bool   `json:"up"`
	Userspace bool   `json:"userspace"`
	// Foreign says that something other than wgjoin runs the link.
	Foreign   bool   `json:"foreign"`
	MTU       int    `json:"mtu,omitempty"`
	PublicKey string `json:"public-key,omitempty"`
	Endpoint  string `json:"endpoint,omitempty"`
	// HandshakeAge is in seconds. It is nil if there has been no handshake.
	HandshakeAge *int `json:"handshake-age-seconds"`
}

// Join is one attempt to join.
type Join struct {
	Began     time.Time    `json:"began"`
	Succeeded bool         `json:"succeeded"`
	Steps     []Step       `json:"steps"`
	Error     *fault.Error `json:"error,omitempty"`
}

// Step is how long one step took.
type Step struct {
	Name    progress.Step `json:"name"`
	Seconds float64       `json:"seconds"`
}

// WriteText prints the status for people.
func (s Status) WriteText(w io.Writer) {
	sheet := newSheet(w)
	if s.Healthy {
		sheet.row("Status", "healthy")
	} else {
		sheet.row("Status", "unhealthy")
	}
	if s.Node != nil {
		s.writeNodeRows(sheet)
	}
	for _, hub := range s.Hubs {
		sheet.row("Hub", hub.String())
	}
	if s.Tunnel != nil {
		sheet.row("Tunnel", s.Tunnel.describe())
		sheet.row("Public key", s.Tunnel.PublicKey)
		sheet.row("Handshake", s.Tunnel.describeHandshake())
	}
	for _, peer := range s.Peers {
		sheet.row("Peer", peer.String())
	}
	sheet.row("k3s", s.K3s)
	if s.LastJoin != nil {
		s.LastJoin.writeRows(sheet)
	}
	sheet.end()

	for _, problem := range s.Problems {
		fmt.Fprintf(w, "\n%s\n", problem)
	}
	for _, warning := range s.Warnings {
		fmt.Fprintf(w, "\nwarning: %s\n", warning)
	}
}

func (s Status) writeNodeRows(sheet sheet) {
	readiness := "not Ready"
	if s.NodeReady {
		readiness = "Ready"
	}
	sheet.row("Node", s.Node.Name+", "+readiness)
	sheet.row("Provider ID", s.Node.ProviderID)
	sheet.row("Instance", s.Node.InstanceID)
	sheet.row("Address", s.Node.Address)
	sheet.row("External IP", s.Node.ExternalIP)
	sheet.row("Server", s.Node.Server)
	if len(s.Hubs) == 0 { // Several hubs get a row each.
		sheet.row("Hub", s.Node.Hub)
	}
}

func (j Join) writeRows(sheet sheet) {
	result := "failed"
	if j.Succeeded {
		result = "succeeded"
	}
	sheet.row("Last join", result+", begun "+j.Began.Format(time.RFC3339))
	for _, step := range j.Steps {
		sheet.step(step)
	}
}

func (t Tunnel) describe() string {
	if !t.Up {
		return t.Interface + ", down"
	}

	implementation := "kernel WireGuard"
	if t.Userspace {
		implementation = "wireguard-go"
	}
	text := fmt.Sprintf("%s, MTU %d, %s", t.Interface, t.MTU, implementation)
	if t.Foreign {
		text += ", not run by wgjoin"
	}
	return text
}

func (t Tunnel) describeHandshake() string {
	if t.HandshakeAge == nil {
		return "none"
	}
	age := time.Duration(*t.HandshakeAge) * time.Second
	return fmt.Sprintf("%s ago, with %s", age, t.Endpoint)
}
