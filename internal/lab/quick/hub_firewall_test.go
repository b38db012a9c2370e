package quick

import (
	"strings"
	"syscall"
	"testing"

	"github.com/mdlayher/netlink"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// holdFirewallTable puts an empty table in place of the hub's, which no other process can write until release is
// called.
func (s *site) holdFirewallTable() (release func()) {
	const ownedBySocket = 2 // NFT_TABLE_F_OWNER
	message := func(kind int, family byte, attributes ...netlink.Attribute) netlink.Message {
		data, err := netlink.MarshalAttributes(attributes)
		require.NoError(s.t, err)
		header := netlink.Header{Type: netlink.HeaderType(kind), Flags: netlink.Request}
		if family != unix.AF_UNSPEC {
			header.Type |= unix.NFNL_SUBSYS_NFTABLES << 8
		}
		return netlink.Message{Header: header, Data: append([]byte{family, 0, 0, unix.NFNL_SUBSYS_NFTABLES}, data...)}
	}
	name := netlink.Attribute{Type: unix.NFTA_TABLE_NAME, Data: []byte("wgjoin\x00")}
	flags := netlink.Attribute{Type: unix.NFTA_TABLE_FLAGS, Data: []byte{0, 0, 0, ownedBySocket}}
	create := message(unix.NFT_MSG_NEWTABLE, unix.NFPROTO_INET, name, flags)
	create.Header.Flags |= netlink.Acknowledge

	var conn *netlink.Conn
	s.Do(func() (err error) {
		conn, err = netlink.Dial(unix.NETLINK_NETFILTER, nil)
		return err
	})
	_, err := conn.SendMessages([]netlink.Message{
		message(unix.NFNL_MSG_BATCH_BEGIN, unix.AF_UNSPEC),
		message(unix.NFT_MSG_DELTABLE, unix.NFPROTO_INET, name),
		create,
		message(unix.NFNL_MSG_BATCH_END, unix.AF_UNSPEC),
	})
	require.NoError(s.t, err)
	_, err = conn.Receive()
	require.NoError(s.t, err)
	return func() { require.NoError(s.t, conn.Close()) }
}

func TestAHubThatCannotWriteItsFirewallDoesNotStart(t *testing.T) {
	s := newSite(t)
	s.Service.Stop(syscall.SIGTERM)
	release := s.holdFirewallTable()
	service := s.Start("wgjoin", "hub", "serve")
	service.Await("operation not permitted")
	lab.Eventually(t, "the hub has given up, or serves", func() bool {
		return !service.Running() || strings.Contains(service.Output(), "msg=serving")
	})
	require.NotContains(t, service.Output(), "msg=serving")
	assert.Equal(t, 1, service.Wait())
	assert.Contains(t, service.Output(), "cannot write its firewall")

	release()
	s.StartService()
}

func TestAHubThatLosesItsFirewallEnrolsNobodyUntilItIsBack(t *testing.T) {
	s := newSite(t)
	caller := s.outside.NewCaller(s.invite(), "home")
	release := s.holdFirewallTable()
	s.Service.Await("operation not permitted")
	assertRefused(t, caller, protocol.Unavailable, "cannot write its firewall")
	assert.Contains(t, s.Members(report.Refused)["home"].Error, "cannot write its firewall")

	release()
	lab.Eventually(t, "the hub has closed its ports, and enrols again", func() bool {
		_, err := caller.Ask()
		return err == nil
	})
}
