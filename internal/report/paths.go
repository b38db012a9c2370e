package report

import (
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// Path is the way that packets take to another worker.
type Path string

// The paths.
const (
	Direct Path = "direct"
	ViaHub Path = "hub"
)

// Peer is another worker, as this one reaches it.
type Peer struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	Path    Path       `json:"path"`
	// Endpoint is where this machine sends the packets: to that worker, or to the hub.
	Endpoint netip.AddrPort `json:"endpoint,omitzero"`
	// RoundTrip is nil if it does not answer.
	RoundTrip *float64 `json:"round-trip-seconds"`
	// Reason says why the path is the hub.
	Reason *fault.Error `json:"reason,omitempty"`
}

func (p Peer) String() string {
	text := fmt.Sprintf("%s (%s): %s", p.Name, p.Address, pick(p.Path == Direct, "direct", "through the hub"))
	if p.Endpoint.IsValid() {
		text += " at " + p.Endpoint.String()
	}
	if p.RoundTrip == nil {
		return text + ", no answer"
	}
	return text + ", " + time.Duration(*p.RoundTrip*float64(time.Second)).Round(10*time.Microsecond).String()
}

// WriteText prints the path, and any reason for it.
func (p Peer) WriteText(w io.Writer) {
	fmt.Fprintln(w, p)
	if p.Reason != nil {
		fmt.Fprintln(w, p.Reason)
	}
}
