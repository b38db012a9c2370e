package quick

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/report"
)

// pair is two workers of a site. The tunnel's addresses are 10.207.0.2 for a, and 10.207.0.3 for b.
type pair struct {
	*site
	a, b *member
}

func newPair(t *testing.T, hubFlags ...string) pair {
	s := newSite(t, hubFlags...)
	return s.joinPair(s.network, s.network)
}

func (s *site) joinPair(networkOfA, networkOfB *lab.Network) pair {
	a := s.joinIn(networkOfA, "a")
	b := s.joinIn(networkOfB, "b")
	return pair{site: s, a: a, b: b}
}

// awaitPeers waits until each worker has the other as a direct peer, which takes no traffic.
func (p pair) awaitPeers() {
	p.t.Helper()
	lab.Eventually(p.t, "each knows the other", func() bool {
		return directPeers(p.a.Host)+directPeers(p.b.Host) == 2
	})
}

func (p pair) goDirect() {
	p.a.AwaitDirect("b")
	p.b.AwaitDirect("a")
}

// stream opens a TCP connection from a to b. Each call of exchange sends 32 KiB, and waits until b has sent them back.
func (p pair) stream() (exchange func()) {
	listener := p.b.ListenTCP("10.207.0.3:0")
	defer listener.Close()
	conn, err := p.a.Dial(p.t.Context(), "tcp", listener.Addr().String())
	require.NoError(p.t, err)
	far, err := listener.Accept()
	require.NoError(p.t, err)
	p.t.Cleanup(func() {
		_ = conn.Close()
		_ = far.Close()
	})

	// The wrapper keeps io.Copy from splicing the connection to itself.
	go func() { _, _ = io.Copy(far, struct{ io.Reader }{far}) }()

	return func() {
		p.t.Helper()
		require.NoError(p.t, conn.SetDeadline(time.Now().Add(time.Minute)))
		_, err := conn.Write(make([]byte, 32<<10))
		require.NoError(p.t, err)
		_, err = io.ReadFull(conn, make([]byte, 32<<10))
		require.NoError(p.t, err)
	}
}

// assertConnects makes one exchange over a new TCP connection from a to b.
func (p pair) assertConnects() {
	p.t.Helper()
	exchange := p.stream()
	exchange()
}

// awaitReason waits until a reaches b through the hub, and gives this reason for that.
func (p pair) awaitReason(code fault.Code) report.Peer {
	p.t.Helper()
	var peer report.Peer
	lab.Eventually(p.t, "the reason is "+string(code), func() bool {
		peer = p.a.Ping("b")
		return peer.Path == report.ViaHub && peer.Reason.Code == code && peer.RoundTrip != nil
	})
	return peer
}

func directPeers(h *lab.Host) int {
	var count int
	for _, peer := range h.Device("wg0").Peers {
		if netmap.IsDirect(peer) {
			count++
		}
	}
	return count
}

func hasSwapTable(h *lab.Host) bool {
	var found bool
	h.Do(func() error {
		tables, err := new(nftables.Conn).ListTables()
		found = slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == firewall.SwapTable })
		return err
	})
	return found
}
