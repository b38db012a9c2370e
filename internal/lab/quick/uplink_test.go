package quick

import (
	"net/http"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestALostUplinkReapsNobodyAndAScaleToZeroIsReaped(t *testing.T) {
	const beacon = "198.51.100.77"
	s := newReapingSite(t, "--uplink-probe="+beacon+":443")
	s.network.SilenceNAT(t)
	s.outside.Announce(netip.MustParseAddr(beacon))
	s.outside.Serve(":443", http.NotFoundHandler())
	workers := []*member{s.await(s.launch(1)), s.await(s.launch(2))}
	s.awaitRecorded(2)

	// What still answers on the hub's own LAN says nothing of the internet.
	neighbour, access := s.network.NewHost(t, "neighbour"), s.invite()
	s.Wire(neighbour, "lan0", "192.168.7.1/24", "192.168.7.2/24")
	access.Hub = "192.168.7.1:51820"
	mend := s.CutUplink()
	s.Service.Await("the hub may have no uplink")
	granted(t, neighbour.NewCaller(access, "never"))
	lab.Eventually(t, "the hub has watched for as long as it takes to reap", func() bool {
		require.True(t, neighbour.Reaches(access.Hub))
		return s.Members(report.Gone)["never"].Name != ""
	})
	mend()
	lab.Eventually(t, "both are Ready again", func() bool { return len(s.Members(report.Ready)) == 2 })
	require.Len(t, s.Members(report.Gone), 1)

	for _, m := range workers {
		m.powerOff()
	}
	lab.Eventually(t, "both are reaped", func() bool { return len(s.Leases()) == 0 })
}
