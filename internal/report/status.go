package report

import (
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
)

// Status is a worker as it is now.
type Status struct {
	Healthy  bool           `json:"healthy"`
	Problems []*fault.Error `json:"problems"`
	// Agent says that a `wgjoin run` is at work.
	Agent  bool    `json:"agent-running"`
	Node   *Node   `json:"node,omitempty"`
	Tunnel *Tunnel `json:"tunnel,omitempty"`
	// K3s is systemd's state of k3s-agent.service, or "unmanaged".
	K3s       string `json:"k3s,omitempty"`
	NodeReady bool   `json:"node-ready"`
	LastJoin  *Join  `json:"last-join,omitempty"`
	// Peers are the other workers with which it has traffic.
	Peers []Peer `json:"peers"`
	// Hubs are those of a cluster that has several, in the order in which they relay.
	Hubs []WorkersHub `json:"hubs,omitempty"`
	// Warnings leave the worker healthy.
	Warnings []*fault.Error `json:"warnings,omitempty"`
}

// WorkersHub is one of several hubs, as a worker finds it.
type WorkersHub struct {
	Name     string     `json:"name"`
	Address  netip.Addr `json:"address"`
	Endpoint string     `json:"endpoint"`
	// Answers says that it answers through the tunnel, and Relays that it carries the traffic to other workers.
	Answers bool `json:"answers"`
	Relays  bool `json:"relays"`
}

func (h WorkersHub) String() string {
	return fmt.Sprintf("%s (%s) at %s, %s%s", h.Name, h.Address, h.Endpoint,
		pick(h.Answers, "answers", "does not answer"), pick(h.Relays, ", relays", ""))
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
	// HandshakeAge is nil if there has been no handshake.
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
	row := sheet.row
	row("Status", pick(s.Healthy, "healthy", "unhealthy"))
	if node := s.Node; node != nil {
		row("Node", node.Name+pick(s.NodeReady, ", Ready", ", not Ready"))
		row("Provider ID", node.ProviderID)
		row("Instance", node.InstanceID)
		row("Address", node.Address)
		row("External IP", node.ExternalIP)
		row("Server", node.Server)
		row("Hub", pick(len(s.Hubs) == 0, node.Hub, ""))
	}
	for _, hub := range s.Hubs {
		row("Hub", hub.String())
	}
	if tunnel := s.Tunnel; tunnel != nil {
		row("Tunnel", tunnel.describe())
		row("Public key", tunnel.PublicKey)
		if age := tunnel.HandshakeAge; age == nil {
			row("Handshake", "none")
		} else {
			row("Handshake", fmt.Sprintf("%s ago, with %s", time.Duration(*age)*time.Second, tunnel.Endpoint))
		}
	}
	for _, peer := range s.Peers {
		row("Peer", peer.String())
	}
	row("k3s", s.K3s)
	if join := s.LastJoin; join != nil {
		row("Last join", pick(join.Succeeded, "succeeded", "failed")+", begun "+join.Began.Format(time.RFC3339))
		for _, step := range join.Steps {
			sheet.step(step)
		}
	}
	sheet.end()
	for _, problem := range s.Problems {
		fmt.Fprintf(w, "\n%s\n", problem)
	}
	for _, warning := range s.Warnings {
		fmt.Fprintf(w, "\nwarning: %s\n", warning)
	}
}

func (t Tunnel) describe() string {
	if !t.Up {
		return t.Interface + ", down"
	}
	parts := []string{t.Interface, fmt.Sprintf("MTU %d", t.MTU), pick(t.Userspace, "wireguard-go", "kernel WireGuard")}
	if t.Foreign {
		parts = append(parts, "not run by wgjoin")
	}
	return strings.Join(parts, ", ")
}

func pick(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// CheckID names a check for good.
type CheckID string

// Verdict is how a check came out.
type Verdict string

// The verdicts. Only Failed makes a machine unhealthy.
const (
	Passed  Verdict = "ok"
	Warned  Verdict = "warning"
	Failed  Verdict = "failed"
	Skipped Verdict = "skipped"
)

// Check is one finding of `doctor`.
type Check struct {
	ID     CheckID `json:"id"`
	Status Verdict `json:"status"`
	// Detail is what was seen, or why the check was skipped.
	Detail string `json:"detail,omitempty"`
	Cause  string `json:"cause,omitempty"`
	Remedy string `json:"remedy,omitempty"`
}

func (c Check) String() string {
	line := fmt.Sprintf("%-8s %-16s %s", c.Status, c.ID, strings.TrimSpace(c.Detail+c.Cause+"\n"+c.Remedy))
	return strings.ReplaceAll(line, "\n", "\n"+strings.Repeat(" ", 26))
}

// Diagnosis is the result of `doctor`.
type Diagnosis struct {
	Healthy bool    `json:"healthy"`
	Checks  []Check `json:"checks"`
}

// WriteText prints each check.
func (d Diagnosis) WriteText(w io.Writer) {
	for _, check := range d.Checks {
		fmt.Fprintln(w, check)
	}
}

// BriefDiagnosis is a healthy one, for a reader who wants no details. It has the same JSON.
type BriefDiagnosis Diagnosis

// WriteText prints the warnings, and counts the rest.
func (d BriefDiagnosis) WriteText(w io.Writer) {
	count := map[Verdict]int{}
	for _, check := range d.Checks {
		count[check.Status]++
		if check.Status == Warned {
			fmt.Fprintln(w, check)
		}
	}
	fmt.Fprintf(w, "Healthy. Checks passed: %d; warnings: %d; skipped: %d. --verbose shows each.\n",
		count[Passed], count[Warned], count[Skipped])
}
