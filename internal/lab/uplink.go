package lab

import (
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// uplink is the part of a Host that is on the router. Its faults happen there, and leave no trace on the host.
type uplink struct {
	*system
	port port
}

// Address returns the address of the host's eth0.
func (u uplink) Address() netip.Addr { return u.port.address }

// onRouter runs work on a thread that is inside the router, and fails the test if work fails.
func (u uplink) onRouter(work func() error) {
	u.t.Helper()
	require.NoError(u.t, u.port.router.do(work))
}

// routeToHost makes the router send a range to the host.
func (u uplink) routeToHost(prefix netip.Prefix) {
	u.onRouter(func() error {
		return netlink.RouteAdd(&netlink.Route{Dst: netdump.IPNet(prefix), Gw: u.port.address.AsSlice()})
	})
}

// dropFromHost makes the router drop the matching packets that it would forward from the host.
func (u uplink) dropFromHost(matches ...match) (undo func()) {
	matches = slices.Insert(matches, 0, matchInputLink(u.port.name))
	return drop(u.t, u.port.router, nftables.ChainHookForward, matches...)
}

// dropToHost makes the router drop the matching packets that it would forward to the host.
func (u uplink) dropToHost(matches ...match) (undo func()) {
	matches = slices.Insert(matches, 0, matchOutputLink(u.port.name))
	return drop(u.t, u.port.router, nftables.ChainHookForward, matches...)
}

// BlockUDP makes the router drop the UDP that the host sends, until unblock is called.
func (u uplink) BlockUDP() (unblock func()) { return u.dropFromHost(matchProtocol(unix.IPPROTO_UDP)) }

// BlockTCP makes the router drop the TCP that the host sends, until unblock is called.
func (u uplink) BlockTCP() (unblock func()) { return u.dropFromHost(matchProtocol(unix.IPPROTO_TCP)) }

// Partition makes the router forward nothing that the host sends, until heal is called.
func (u uplink) Partition() (heal func()) { return u.dropFromHost() }

// BlockUDPTo makes the router drop the UDP that the host sends to one address, as a security group would.
func (u uplink) BlockUDPTo(other netip.Addr) (unblock func()) {
	return u.dropFromHost(matchProtocol(unix.IPPROTO_UDP), matchDestinationAddress(other))
}

// BlockLargeUDPTo is BlockUDPTo for packets of 1,280 bytes or more.
func (u uplink) BlockLargeUDPTo(other netip.Addr) (unblock func()) {
	return u.dropFromHost(matchProtocol(unix.IPPROTO_UDP), matchDestinationAddress(other), matchLengthAtLeast(1280))
}

// CutOff makes the router drop all packets between the host and these addresses, both ways.
func (u uplink) CutOff(others ...netip.Addr) (heal func()) {
	var undos []func()
	for _, other := range others {
		undoFrom := u.dropFromHost(matchDestinationAddress(other))
		undoTo := u.dropToHost(matchSourceAddress(other))
		undos = append(undos, undoFrom, undoTo)
	}
	return func() {
		for _, undo := range undos {
			undo()
		}
	}
}

// CutUplink leaves the host's link up, with nothing beyond: not even the router answers.
func (u uplink) CutUplink() (mend func()) {
	undoFrom := drop(u.t, u.port.router, nftables.ChainHookPrerouting, matchInputLink(u.port.name))
	undoTo := drop(u.t, u.port.router, nftables.ChainHookPostrouting, matchOutputLink(u.port.name))
	return func() {
		undoFrom()
		undoTo()
	}
}

// LosePackets makes the router drop this share of the host's packets, in each direction.
func (u uplink) LosePackets(percent uint32) {
	u.dropFromHost(matchRandomShare(percent))
	u.dropToHost(matchRandomShare(percent))
}

// LimitMTU makes the router silently drop the larger packets that the host sends.
func (u uplink) LimitMTU(mtu int) {
	u.onRouter(func() error {
		link, err := netlink.LinkByName(u.port.name)
		if err != nil {
			return err
		}
		return netlink.LinkSetMTU(link, mtu)
	})
}
