package lab

import (
	"errors"
	"net/netip"
	"os"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// Delay makes the router hold back each packet that this host sends, so that every round trip takes that much longer.
// It goes through a TUN device, since not every kernel has netem. The host's packets are no longer masqueraded.
func (h *Host) Delay(delay time.Duration) {
	line := &netlink.Tuntap{
		LinkAttrs:  netlink.LinkAttrs{Name: "slow-" + h.port.name, TxQLen: -1},
		Mode:       netlink.TUNTAP_MODE_TUN,
		Flags:      netlink.TUNTAP_NO_PI,
		Queues:     1,
		NonPersist: true,
	}
	require.NoError(h.t, h.port.network.router.do(func() error {
		if err := errors.Join(netlink.LinkAdd(line), SetUp(line.Name)); err != nil {
			return err
		}
		rule := netlink.NewRule()
		rule.IifName, rule.Table = h.port.name, 1000+line.Index
		everywhere := netdump.IPNet(netip.MustParsePrefix("0.0.0.0/0"))
		return errors.Join(netlink.RuleAdd(rule),
			netlink.RouteAdd(&netlink.Route{Dst: everywhere, LinkIndex: line.Index, Table: rule.Table}),
			os.WriteFile("/proc/sys/net/ipv4/conf/all/rp_filter", []byte("0"), 0o600),
			os.WriteFile("/proc/sys/net/ipv4/conf/"+line.Name+"/rp_filter", []byte("0"), 0o600))
	}))
	device := line.Fds[0]
	h.t.Cleanup(func() { _ = device.Close() })
	type packet struct {
		data []byte
		due  time.Time
	}
	queue := make(chan packet, 1024)
	go func() {
		defer close(queue)
		for {
			data := make([]byte, 2000)
			n, err := device.Read(data)
			if err != nil {
				return
			}
			queue <- packet{data[:n], time.Now().Add(delay)}
		}
	}()
	go func() {
		for p := range queue {
			time.Sleep(time.Until(p.due))
			_, _ = device.Write(p.data)
		}
	}()
}
