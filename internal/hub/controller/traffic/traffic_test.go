package traffic

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/hub/members"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
)

type arrivals []netip.Addr

func (a *arrivals) Reached(addr netip.Addr) { *a = append(*a, addr) }

type fixture struct {
	Observer
	t       *testing.T
	records hubfake.Store
	device  hubfake.Device
	arrived arrivals
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, records: hubfake.NewStore(t)}
	f.Observer = Observer{Store: f.records, Tracker: &members.Tracker{}, Link: &f.device, Uplink: &f.arrived}
	return f
}

func (f *fixture) shakeHands(name, endpoint string) {
	f.device.Edit(hubfake.WireGuardKey(name), func(peer *wgtypes.Peer) {
		peer.Endpoint = net.UDPAddrFromAddrPort(netip.MustParseAddrPort(endpoint))
		peer.LastHandshakeTime = time.Now()
		peer.ReceiveBytes += 148
	})
}

// observe returns how many updates of the store that has taken.
func (f *fixture) observe() int {
	before := f.records.Snapshot().Revision
	require.NoError(f.t, f.Observe(f.t.Context()))
	return int(f.records.Snapshot().Revision - before)
}

func TestOnlyAFirstHandshakeOrANewEndpointIsStored(t *testing.T) {
	f := newFixture(t)
	lease := hubfake.Lease("a", 2)
	f.records.Add(lease)
	f.shakeHands("a", "198.51.100.1:1")
	assert.Equal(t, 1, f.observe())
	assert.Zero(t, f.observe())
	assert.Equal(t, arrivals{netip.MustParseAddr("198.51.100.1")}, f.arrived, "only new traffic shows the uplink")

	f.shakeHands("a", "198.51.100.1:1")
	assert.Zero(t, f.observe())
	f.shakeHands("a", "198.51.100.1:2")
	assert.Equal(t, 1, f.observe())
	assert.Equal(t, "198.51.100.1:2", f.records.Current(lease).Endpoint.String())

	f.records.Amend(lease, func(l *registry.Lease) { l.Endpoint = netip.MustParseAddrPort("198.51.100.1:3") })
	assert.Zero(t, f.observe(), "a NAT shows another hub another port, and hubs must not take turns writing theirs")
}

func TestManyNewEndpointsAreStoredTogether(t *testing.T) {
	f := newFixture(t)
	for number := range 50 {
		name := fmt.Sprint("n", number)
		f.records.Add(hubfake.Lease(name, 2+number))
		f.shakeHands(name, "198.51.100.1:1")
	}
	assert.Equal(t, 1, f.observe())
}
