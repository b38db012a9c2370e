package report_test

import (
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
)

// printed returns what a command prints of a result for people.
func printed(result interface{ WriteText(io.Writer) }) string {
	var text strings.Builder
	result.WriteText(&text)
	return text.String()
}

func TestAHealthyWorkersStatusLeavesOutWhatItLacks(t *testing.T) {
	status := report.Status{
		Healthy:   true,
		Node:      &report.Node{Name: "w1", Address: "10.207.0.2", Hub: "vps.test:51820"},
		NodeReady: true,
		Tunnel: &report.Tunnel{
			Interface:    "wg0",
			Up:           true,
			MTU:          1420,
			Endpoint:     "203.0.113.7:51820",
			HandshakeAge: new(65),
		},
		K3s: "active",
		LastJoin: &report.Join{
			Began:     time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC),
			Succeeded: true,
			Steps:     []report.Step{{Name: progress.Tunnel, Seconds: 1.234}},
		},
	}
	assert.Equal(t, `Status     healthy
Node       w1, Ready
Address    10.207.0.2
Hub        vps.test:51820
Tunnel     wg0, MTU 1420, kernel WireGuard
Handshake  1m5s ago, with 203.0.113.7:51820
k3s        active
Last join  succeeded, begun 2030-01-02T03:04:05Z
  tunnel   1.2s
`, printed(status))
}

func TestAnUnhealthyWorkersStatusEndsWithItsProblems(t *testing.T) {
	status := report.Status{
		Node:   &report.Node{Name: "w1", Hub: "a:1"},
		Tunnel: &report.Tunnel{Interface: "wg0", Up: true, MTU: 1380, Userspace: true, Foreign: true},
		Hubs: []report.KnownHub{
			{Name: "a", Address: netip.MustParseAddr("10.207.0.1"), Endpoint: "a:1"},
			{Name: "b", Address: netip.MustParseAddr("10.207.0.2"), Endpoint: "b:1", Answers: true, Relays: true},
		},
		Problems: []*fault.Error{fault.New("broken", "mend it")},
		Warnings: []*fault.Error{fault.New("worn", "")},
	}
	assert.Equal(t, `Status     unhealthy
Node       w1, not Ready
Hub        a (10.207.0.1) at a:1, does not answer
Hub        b (10.207.0.2) at b:1, answers, relays
Tunnel     wg0, MTU 1380, wireguard-go, not run by wgjoin
Handshake  none

broken
  mend it

warning: worn
`, printed(status))
}

func TestAPeerShowsItsPathAndWhyThatIsNotDirect(t *testing.T) {
	address := netip.MustParseAddr("10.207.0.3")
	direct := report.Peer{
		Name:      "w2",
		Address:   address,
		Path:      report.Direct,
		Endpoint:  netip.MustParseAddrPort("192.0.2.3:51822"),
		RoundTrip: new(0.000432),
	}
	assert.Equal(t, "w2 (10.207.0.3): direct at 192.0.2.3:51822, 430µs\n", printed(direct))

	relayed := report.Peer{Name: "w2", Address: address, Path: report.ViaHub, Reason: fault.New("blocked", "")}
	assert.Equal(t, "w2 (10.207.0.3): through the hub, no answer\nblocked\n", printed(relayed))
}
