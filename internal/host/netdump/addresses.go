package netdump

import (
	"net"
	"net/netip"
)

// carrierRange is the range that carriers share behind their NATs. Tailscale uses it too.
var carrierRange = netip.MustParsePrefix("100.64.0.0/10")

// IsPublic reports whether the internet can reach an address.
func IsPublic(addr netip.Addr) bool {
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !carrierRange.Contains(addr)
}

// Prefix converts from the type of netlink and wgctrl, and keeps the host bits.
func Prefix(network *net.IPNet) netip.Prefix {
	addr, _ := netip.AddrFromSlice(network.IP)
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(addr.Unmap(), bits)
}

// IPNet is the reverse of Prefix.
func IPNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

// AddrPort converts a peer's endpoint. A nil endpoint gives the zero AddrPort.
func AddrPort(addr *net.UDPAddr) netip.AddrPort {
	endpoint := addr.AddrPort()
	return netip.AddrPortFrom(endpoint.Addr().Unmap(), endpoint.Port())
}
