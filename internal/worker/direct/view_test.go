package direct

import (
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
)

var own = netip.MustParseAddr("10.207.0.2")

func listOf(workers ...protocol.Worker) hubclient.Workers {
	list := hubclient.Workers{ByAddress: map[netip.Addr]protocol.Worker{}, Changed: true}
	for _, worker := range workers {
		list.ByAddress[worker.Address] = worker
	}
	return list
}

func TestAnAddressWithANewKeyStartsAfresh(t *testing.T) {
	other := netip.MustParseAddr("10.207.0.3")
	self := protocol.Worker{Name: "self", Address: own}
	v := view{Config: Config{Address: own}}
	update := func(key string) *path {
		require.True(t, v.update(listOf(self, protocol.Worker{Address: other, PublicKey: key})))
		require.Len(t, v.paths, 1)
		return v.paths[other]
	}

	first := update("a")
	assert.Same(t, first, update("a"), "the hub has restarted")
	assert.NotSame(t, first, update("b"))
	assert.Equal(t, self, v.self)

	v.update(listOf(self))
	assert.Empty(t, v.paths)
}

func TestTheKernelFollowsOnlyNews(t *testing.T) {
	v := view{Config: Config{Address: own, On: true}}
	unchanged := listOf()
	unchanged.Changed = false
	assert.True(t, v.update(unchanged), "it has no list yet")
	assert.False(t, v.update(unchanged))
	assert.True(t, v.enabled())

	unchanged.DirectOff = true
	assert.True(t, v.update(unchanged))
	assert.False(t, v.enabled())
	assert.True(t, v.update(hubclient.Workers{}), "the list is withdrawn")
	assert.Nil(t, v.paths)
}

func TestAListExpiresWhenTheHubClientSays(t *testing.T) {
	var v view
	assert.False(t, v.hasExpired(start), "there is nothing to drop")

	list := listOf()
	list.Expires = start.Add(10 * time.Minute)
	v.update(list)
	assert.False(t, v.hasExpired(start.Add(10*time.Minute)))
	assert.True(t, v.hasExpired(start.Add(10*time.Minute+time.Second)))
}

func TestAWorkerThatIsProbedKeepsItsPlaceUntilItFallsIdle(t *testing.T) {
	var workers []protocol.Worker
	var busy []netip.Addr
	for i := range maxProbed + 1 {
		address := netip.AddrFrom4([4]byte{10, 207, 1, byte(i)})
		workers = append(workers, protocol.Worker{Address: address, Offer: protocol.Offer{Ability: protocol.Able}})
		busy = append(busy, address)
	}
	v := view{Config: Config{Address: own, On: true}}
	v.update(listOf(workers...))
	latecomer := v.paths[busy[0]]

	due, _ := v.chooseProbed(start, busy[1:])
	assert.Len(t, due, maxProbed)
	v.chooseProbed(start, busy)
	assert.Equal(t, TooManyPeers, v.whyHub(latecomer).Code)

	_, silent := v.chooseProbed(start, busy[:maxProbed])
	assert.Equal(t, []*path{v.paths[busy[maxProbed]]}, silent)
	assert.True(t, latecomer.probed)
}

func TestAWorkerThatCannotProbeOffersNoDirectPath(t *testing.T) {
	on := Config{On: true}
	assert.Equal(t, protocol.Able, (&view{Config: on}).ability())
	assert.Equal(t, protocol.SwitchedOff, (&view{}).ability())
	assert.Equal(t, protocol.SwitchedOff, (&view{Config: on, echoErr: os.ErrPermission}).ability())
	assert.Equal(t, protocol.NoNFTables, (&view{Config: on, tableErr: firewall.ErrUnavailable}).ability())
}

func TestTheReasonNamesWhatStandsInTheWay(t *testing.T) {
	public := netip.MustParseAddrPort("192.0.2.9:51822")
	for want, change := range map[fault.Code]func(*view, *path){
		NAT: func(*view, *path) {},
		SecurityGroup: func(v *view, p *path) {
			v.self.Network = "vpc-1"
			p.Network = "vpc-1"
		},
		Firewall: func(_ *view, p *path) {
			p.Local = public
			p.Seen = public
		},
		fault.NarrowPath: func(_ *view, p *path) { p.handshake = start },
		NotYet:           func(_ *view, p *path) { p.calls = 0 },
		JustJoined:       func(_ *view, p *path) { p.Ability = "" },
		NoNFTables:       func(v *view, _ *path) { v.tableErr = firewall.ErrUnavailable },
		Off:              func(_ *view, p *path) { p.Ability = "some later word" },
		NoList:           func(v *view, _ *path) { v.paths = nil },
	} {
		offer := protocol.Offer{Ability: protocol.Able, Local: local}
		p := &path{Worker: protocol.Worker{Address: own.Next(), Seen: seen, Offer: offer}, calls: 2}
		v := &view{
			Config: Config{On: true, Address: own},
			paths:  map[netip.Addr]*path{},
			self:   protocol.Worker{Seen: netip.MustParseAddrPort("203.0.113.9:1"), Offer: offer},
		}
		change(v, p)
		assert.Equal(t, want, v.whyHub(p).Code)
	}
}
