package publisher

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/directory"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

var endpoint = netip.MustParseAddrPort("198.51.100.1:51822")

// fakeTraffic finds each member at endpoint.
type fakeTraffic struct {
	records hubfake.Store
}

func (f fakeTraffic) Observe(context.Context) error {
	for _, lease := range f.records.Snapshot().Leases.All() {
		f.records.Amend(lease, func(l *registry.Lease) { l.Endpoint = endpoint })
	}
	return nil
}

// start returns the records, and a function that reads the published list.
func start(t *testing.T) (hubfake.Store, func() []protocol.Worker) {
	records := hubfake.NewStore(t)
	list := directory.New(records.Snapshot(), time.Now())
	c := &Controller{Store: records, Traffic: fakeTraffic{records: records}, Directory: list}
	hubfake.Start(t, c.Run)
	hubfake.Pass(time.Minute)
	return records, func() []protocol.Worker { return list.Since(protocol.Cursor{}).Workers }
}

func TestAJoinIsPublishedAtOnceWithItsEndpointAndTheNextASecondLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records, published := start(t)
		lease := hubfake.Lease("a", 2)
		lease.Offer.Ability = protocol.Able
		records.Add(lease)
		synctest.Wait()
		require.Len(t, published(), 1)
		assert.Equal(t, endpoint, published()[0].Seen)

		records.Add(hubfake.Lease("b", 3))
		hubfake.Pass(minPause - time.Millisecond)
		assert.Len(t, published(), 1)
		hubfake.Pass(time.Millisecond)
		assert.Len(t, published(), 2)
	})
}

func TestABurstOfJoinsIsPublishedOnceItIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records, published := start(t)
		for second := range 3 {
			records.Edit(func(r registry.Records) registry.Records {
				for number := 10 * second; number < 10*second+10; number++ {
					r = r.Grant(hubfake.Lease(fmt.Sprint("n", number), 2+number))
				}
				return r
			})
			hubfake.Pass(900 * time.Millisecond)
			assert.Empty(t, published())
		}
		hubfake.Pass(2 * minPause)
		assert.Len(t, published(), 30)
	})
}
