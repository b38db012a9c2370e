package lab

import (
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// NewNAT makes a network behind a router of its own, which has this address on the internet. As a home's does, the
// router drops what nobody has asked for. With random, it gives each flow another port, so that no hole can be punched.
func (n *Network) NewNAT(t T, public string, random bool) *Network {
	inner, address := newNetwork(t, &expr.Masq{FullyRandom: random}), netip.MustParseAddr(public)
	inner.hosts = n.hosts // So no private address is in two networks.
	uplink := port{n, public, address}
	require.NoError(t, uplink.plug(inner.router, "public"))
	inner.SilenceNAT(t)
	for _, prefix := range privateRanges {
		to := matchPrefix(destination, prefix)
		drop(t, n.router, nftables.ChainHookForward, append(matchLink(expr.MetaKeyIIFNAME, uplink.name), to...)...)
	}
	return inner
}

// Internet returns the network in which one host gets this address, with no NAT.
func (n *Network) Internet(public string) *Network {
	return &Network{router: n.router, public: netip.MustParseAddr(public)}
}

// AnotherVPS is Internet for a host that those behind the NAT reach too. It sees them at the same address as the first
// VPS does. Each such host needs a /24 of its own.
func (n *Network) AnotherVPS(t T, public string) *Network {
	nat := netip.MustParseAddr(ServerAddress).As4()
	nat[3] = 1
	require.NoError(t, n.router.do(func() error {
		conn, table := &nftables.Conn{}, &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "nat"}
		for _, prefix := range privateRanges {
			conn.AddRule(&nftables.Rule{Table: table, Chain: &nftables.Chain{Name: "out"}, Exprs: slices.Concat(
				matchLink(expr.MetaKeyOIFNAME, public), matchPrefix(source, prefix), []expr.Any{
					&expr.Immediate{Register: 1, Data: nat[:]},
					&expr.NAT{Type: expr.NATTypeSourceNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1},
				})})
		}
		return conn.Flush()
	}))
	return n.Internet(public)
}

// GuestLink is the TAP device for the VM of RouteToGuest.
const GuestLink = "guest"

// RouteToGuest puts a VM on the host into the host's network, with the addresses that QEMU's own NAT would give it.
func (h *Host) RouteToGuest() (guest netip.Addr) {
	gateway := netip.MustParsePrefix("10.0.2.2/24")
	tap := &netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: GuestLink, TxQLen: -1}, Mode: netlink.TUNTAP_MODE_TAP}
	h.Do(func() error { return errors.Join(netlink.LinkAdd(tap), SetUp(GuestLink, gateway), forward()) })
	require.NoError(h.t, h.port.network.router.do(func() error {
		return netlink.RouteAdd(&netlink.Route{Dst: netdump.IPNet(gateway.Masked()), Gw: h.port.address.AsSlice()})
	}))
	return netip.MustParseAddr("10.0.2.15")
}

// The offsets of the addresses in an IPv4 header.
const (
	source      = 12
	destination = 16
)

func matchPrefix(offset uint32, text string) []expr.Any {
	prefix := netip.MustParsePrefix(text)
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 4},
		&expr.Bitwise{
			SourceRegister: 1, DestRegister: 1, Len: 4, Mask: net.CIDRMask(prefix.Bits(), 32), Xor: make([]byte, 4),
		},
		&expr.Cmp{Register: 1, Data: prefix.Masked().Addr().AsSlice()},
	}
}

func (h *Host) matchUDPTo(other netip.Addr) []expr.Any {
	return append(matchProtocol(unix.IPPROTO_UDP), matchPrefix(destination, other.String()+"/32")...)
}

// BlockUDPTo makes the router drop the UDP that this host sends to another, as a security group would.
func (h *Host) BlockUDPTo(other netip.Addr) (unblock func()) {
	return h.dropAtRouter(h.matchUDPTo(other)...)
}

// BlockLargeUDPTo does so only for packets of 1,280 bytes or more.
func (h *Host) BlockLargeUDPTo(other netip.Addr) (unblock func()) {
	return h.dropAtRouter(append(h.matchUDPTo(other),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: 2, Len: 2},
		&expr.Cmp{Op: expr.CmpOpGte, Register: 1, Data: []byte{1280 >> 8, 0}})...)
}

// PacketsTo returns a count of the packets that this host sends to a range from now on.
func (h *Host) PacketsTo(prefix string) (count func() uint64) {
	table := &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "count-" + prefix}
	chain := &nftables.Chain{
		Table: table, Name: "out", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityFilter,
	}
	h.Do(func() error {
		conn := &nftables.Conn{}
		conn.AddTable(table)
		conn.AddRule(&nftables.Rule{
			Table: table, Chain: conn.AddChain(chain), Exprs: append(matchPrefix(destination, prefix), &expr.Counter{}),
		})
		return conn.Flush()
	})
	return func() (packets uint64) {
		h.Do(func() error {
			rules, err := new(nftables.Conn).GetRules(table, chain)
			if err == nil {
				packets = rules[0].Exprs[len(rules[0].Exprs)-1].(*expr.Counter).Packets
			}
			return err
		})
		return packets
	}
}
