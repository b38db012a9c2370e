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

const (
	// Direct packets go to the other worker's own endpoint.
	Direct Path = "direct"
	// ViaHub packets are relayed by a hub.
	ViaHub Path = "hub"
)

// Peer is another worker, as this one reaches it.
type Peer struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	Path    Path       `json:"path"`
	// Endpoint is where this machine sends the packets: to that worker, or to the hub.
	Endpoint netip.AddrPort `json:"endpoint,omitzero"`
	// RoundTrip is in seconds. It is nil if the worker does not answer.
	RoundTrip *float64 `json:"round-trip-seconds"`
	// Reason says why the path is the hub.
	Reason *fault.Error `json:"reason,omitempty"`
}

func (p Peer) String() string {
	path := "through the hub"
	if p.Path == Direct {
		path = "direct"
	}
	if p.Endpoint.IsValid() {
		path += " at " + p.Endpoint.String()
	}

	roundTrip := "no answer"
	if p.RoundTrip != nil {
		roundTrip = fromSeconds(*p.RoundTrip).Round(10 * time.Microsecond).String()
	}
	return fmt.Sprintf("%s (%s): %s, %s", p.Name, p.Address, path, roundTrip)
}

// WriteText prints the path, and any reason for it.
func (p Peer) WriteText(w io.Writer) {
	fmt.Fprintln(w, p)
	if p.Reason != nil {
		fmt.Fprintln(w, p.Reason)
	}
}
