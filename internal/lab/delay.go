package lab

import (
	"io"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// Delay makes the router hold back each packet that the host sends, so that every round trip takes that much longer.
// The packets go through a TUN device, since not every kernel has netem. They are no longer masqueraded.
func (u uplink) Delay(delay time.Duration) {
	tun := &netlink.Tuntap{
		LinkAttrs:  netlink.LinkAttrs{Name: "slow-" + u.port.name, TxQLen: -1},
		Mode:       netlink.TUNTAP_MODE_TUN,
		Flags:      netlink.TUNTAP_NO_PI,
		Queues:     1,
		NonPersist: true,
	}
	u.onRouter(func() error { return addLink(tun) })
	device := tun.Fds[0]
	u.t.Cleanup(func() { _ = device.Close() })
	u.onRouter(func() error { return divert(u.port.name, tun) })

	queue := make(chan delayedPacket, 1024)
	go enqueuePackets(device, delay, queue)
	go releasePackets(device, queue)
}

// divert routes all that arrives on a link into a TUN device, and accepts the same packets when they come out again.
func divert(linkName string, tun *netlink.Tuntap) error {
	rule := netlink.NewRule()
	rule.IifName = linkName
	rule.Table = 1000 + tun.Index
	if err := netlink.RuleAdd(rule); err != nil {
		return err
	}
	everywhere := netdump.IPNet(netip.MustParsePrefix("0.0.0.0/0"))
	if err := netlink.RouteAdd(&netlink.Route{Dst: everywhere, LinkIndex: tun.Index, Table: rule.Table}); err != nil {
		return err
	}

	if err := setSysctl("net/ipv4/conf/all/rp_filter", "0"); err != nil {
		return err
	}
	return setSysctl("net/ipv4/conf/"+tun.Name+"/rp_filter", "0")
}

type delayedPacket struct {
	data []byte
	due  time.Time
}

// enqueuePackets reads until the device is closed, and then closes the queue.
func enqueuePackets(device io.Reader, delay time.Duration, queue chan<- delayedPacket) {
	defer close(queue)
	for {
		data := make([]byte, 2000)
		n, err := device.Read(data)
		if err != nil {
			return
		}
		queue <- delayedPacket{data: data[:n], due: time.Now().Add(delay)}
	}
}

func releasePackets(device io.Writer, queue <-chan delayedPacket) {
	for packet := range queue {
		time.Sleep(time.Until(packet.due))
		_, _ = device.Write(packet.data) // The test may have ended.
	}
}
