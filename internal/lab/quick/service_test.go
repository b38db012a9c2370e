package quick

import (
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mdlayher/netlink"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/lab"
)

// The lookup of the laptop's name holds the tunnel step up until the first repair is due. The step then has more
// changes to report than any queue would hold.
func TestAJoinWithManyRoutesGetsPastARepairThatComesMeanwhile(t *testing.T) {
	w := newWorker(t)
	w.Write("/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:10\n")
	w.Do(func() error {
		silentDNS, err := net.ListenPacket("udp", "127.0.0.1:53")
		if err != nil {
			return err
		}
		t.Cleanup(func() { _ = silentDNS.Close() })
		return nil
	})

	var file strings.Builder
	file.WriteString(w.peer.File)
	for i := range 200 {
		fmt.Fprintf(&file, "AllowedIPs = 10.99.%d.0/24\n", i)
	}
	fmt.Fprintf(&file, "[Peer]\nPublicKey = %s\nEndpoint = laptop.test:51820\n", lab.NewKey(t).PublicKey())
	w.Write("/etc/wg0.conf", file.String())

	w.joined()
}

func TestAWorkerThatCannotSendEchoesStillFollowsANewLease(t *testing.T) {
	s := newSite(t)
	access := s.invite()
	host := s.network.NewHost(t, "home")
	run := host.Start("setpriv", "--bounding-set=-net_raw", "--inh-caps=-net_raw",
		"wgjoin", "run", "--start-k3s=false",
		"--hub", access.Hub, "--hub-fingerprint", string(access.Fingerprint), "--invite", access.Invite)
	run.Await(ready)
	run.Await("no direct paths, since they cannot be probed")
	host.StartK3s()

	s.Must("wgjoin", "hub", "init", "--no-start", "--wg-mtu=1380")
	s.restartService()
	run.Await("joining again: the hub's address, MTU or keys have changed")
	lab.Eventually(t, "the link has the new MTU", func() bool { return host.Link("wg0").MTU == 1380 })
}

// seizeTable replaces a host's table "inet wgjoin" with an empty one that only this test's socket may change. The
// kernel drops the table when release closes that socket.
func seizeTable(t *testing.T, h *lab.Host) (release func()) {
	const ownerFlag = 2 // NFT_TABLE_F_OWNER
	message := func(kind int, family byte, attributes ...netlink.Attribute) netlink.Message {
		data, err := netlink.MarshalAttributes(attributes)
		require.NoError(t, err)
		return netlink.Message{
			Header: netlink.Header{Type: netlink.HeaderType(kind), Flags: netlink.Request},
			Data:   append([]byte{family, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES}, data...),
		}
	}
	name := netlink.Attribute{Type: unix.NFTA_TABLE_NAME, Data: []byte("wgjoin\x00")}
	owned := netlink.Attribute{Type: unix.NFTA_TABLE_FLAGS, Data: []byte{0, 0, 0, ownerFlag}}
	batch := []netlink.Message{
		message(unix.NFNL_MSG_BATCH_BEGIN, unix.AF_UNSPEC),
		message(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_DELTABLE, unix.NFPROTO_INET, name),
		message(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_NEWTABLE, unix.NFPROTO_INET, name, owned),
		message(unix.NFNL_MSG_BATCH_END, unix.AF_UNSPEC),
	}

	var conn *netlink.Conn
	h.Do(func() error {
		var err error
		conn, err = netlink.Dial(unix.NETLINK_NETFILTER, nil)
		return err
	})
	release = func() { _ = conn.Close() }
	t.Cleanup(release)
	_, err := conn.SendMessages(batch)
	require.NoError(t, err)
	return release
}

func TestAWorkerJoinsWithItsFirewallOffThoughAnotherProgramOwnsTheTable(t *testing.T) {
	w := newWorker(t)
	w.joined().Stop(syscall.SIGTERM)
	seizeTable(t, w.Host)
	assert.Contains(t, w.joined("--firewall=false").Output(), "the firewall is off, and its table stays")
}

func TestAWorkerWhoseFirewallCannotBeWrittenIsUnhealthyUntilItCan(t *testing.T) {
	w := newWorker(t)
	run := w.joined()
	require.True(t, status(t, w.Host).Healthy)

	release := seizeTable(t, w.Host)
	lab.Within(t, 30*time.Second, "status shows the failure", func() bool { return !status(t, w.Host).Healthy })
	assert.Contains(t, run.Output(), "k3s's ports may be open")
	assert.Contains(t, status(t, w.Host).Problems[0].Why, "close UDP 8472")
	assert.Contains(t, status(t, w.Host).Problems[0].Fix, "firewall: false")

	release()
	lab.Eventually(t, "it has joined again", func() bool { return status(t, w.Host).Healthy })
}
