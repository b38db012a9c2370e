package api

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/directory"
	"github.com/wgjoin/wgjoin/internal/hub/leasing"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

type hubNews struct {
	*hubfake.Hubs
}

func (hubNews) StaleHubs() []netip.Addr { return nil }

func newPeerList(records hubfake.Store, hubs *hubfake.Hubs) *PeerList {
	settings := config.Config{PublicAddress: "vps.test", Port: 51820, Address: hubfake.Range(), MTU: 1420}
	return &PeerList{
		DirectPaths: true,
		Store:       records,
		Directory:   directory.New(records.Snapshot(), time.Now()),
		Template:    leasing.NewTemplate(config.Hub{Config: settings, Identity: config.NewIdentity("")}, hubs),
		Hubs:        hubNews{Hubs: hubs},
		Limits:      NewLimits(),
	}
}

func TestAWorkerThatWaitsLearnsOfANewHubAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lease := hubfake.Lease("a", 2)
		hubs := &hubfake.Hubs{}
		list := newPeerList(hubfake.NewStore(t, lease), hubs)
		request := protocol.PeersRequest{LeaseVersion: list.Template.Common().Version()}
		ask := func() (waited time.Duration, _ error) {
			began := time.Now()
			reply, err := list.Peers(t.Context(), Caller{Key: lease.Key}, request)
			request.Since = reply.Cursor
			return time.Since(began), err
		}
		for _, want := range []time.Duration{0, protocol.PeersWait} {
			waited, err := ask()
			require.NoError(t, err)
			assert.Equal(t, want, waited)
		}

		time.AfterFunc(time.Second, func() { hubs.SetOthers(hubfake.Hub("other", 3, "198.51.100.7:51820")) })
		waited, err := ask()
		require.NoError(t, err)
		assert.Equal(t, time.Second, waited)
		_, err = ask()
		require.ErrorIs(t, err, errOutdated)
	})
}

func TestAWorkerThatIsRemovedWhileItWaitsGetsNoList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lease := hubfake.Lease("a", 2)
		records := hubfake.NewStore(t, lease)
		list := newPeerList(records, &hubfake.Hubs{})
		time.AfterFunc(time.Second, func() {
			records.StartRemoval(lease, registry.ByOperator)
			list.Directory.Follow(records.Snapshot(), time.Now())
		})
		request := protocol.PeersRequest{Since: list.Directory.Since(protocol.Cursor{}).Cursor}
		_, err := list.Peers(t.Context(), Caller{Key: lease.Key}, request)
		require.ErrorContains(t, err, "still removing")
	})
}

func TestALeasesVersionHoldsAtEachHubAndANewMTUIsSpreadOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hubs := &hubfake.Hubs{}
		hubs.SetOthers(hubfake.Hub("other", 3, "198.51.100.7:51820"))
		list := newPeerList(hubfake.NewStore(t), hubs)
		theirs := *list.Template.Common()
		theirs.Peers = []protocol.Peer{theirs.Peers[1], theirs.Peers[0]}
		assert.False(t, list.mustRenew(theirs.Version()))

		theirs.MTU = 1400
		for range restartBurst {
			assert.True(t, list.mustRenew(theirs.Version()))
		}
		assert.False(t, list.mustRenew(theirs.Version()))
		time.Sleep(time.Second)
		assert.True(t, list.mustRenew(theirs.Version()))
	})
}
