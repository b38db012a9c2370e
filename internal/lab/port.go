package lab

import (
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// port is a host's place on a router. Each port has a /24 of its own.
type port struct {
	router namespaces
	// name is the name of the router's link.
	name string
	// address is the host's.
	address netip.Addr
}

func (n *Network) newPort(public bool) port {
	if n.public.IsValid() {
		return port{router: n.router, name: n.public.String(), address: n.public}
	}
	if public {
		return port{router: n.router, name: publicLink, address: netip.MustParseAddr(ServerAddress)}
	}

	// The first 255 hosts get 172.31.N.10. Later ones go on in 172.30.0.0/16, and so on downwards.
	number := n.hosts.Add(1)
	address := netip.AddrFrom4([4]byte{172, byte(31 - number/256), byte(number % 256), 10})
	return port{router: n.router, name: fmt.Sprintf("host%d", number), address: address}
}

// gatewayOf returns the router's address in a host's /24.
func gatewayOf(host netip.Addr) netip.Addr {
	return netip.PrefixFrom(host, 24).Masked().Addr().Next()
}

// plug gives a new network namespace a link on this port, in place of whatever was plugged in before.
func (p port) plug(ns namespaces, link string) error {
	gateway := gatewayOf(p.address)
	err := p.router.do(func() error {
		if old, err := netlink.LinkByName(p.name); err == nil {
			_ = netlink.LinkDel(old) // The link may be going by itself, with the namespace at its far end.
		}
		return addLink(newCable(p.name, link, ns), netip.PrefixFrom(gateway, 24))
	})
	if err != nil {
		return err
	}

	return ns.do(func() error {
		if err := SetUp("lo"); err != nil {
			return err
		}
		if err := SetUp(link, netip.PrefixFrom(p.address, 24)); err != nil {
			return err
		}
		return netlink.RouteAdd(&netlink.Route{Gw: gateway.AsSlice()})
	})
}

// Announce gives the host one more address, which the router sends to the host with no NAT in between.
func (h *Host) Announce(address netip.Addr) {
	prefix := netip.PrefixFrom(address, 32)
	h.Do(func() error { return SetUp("eth0", prefix) })
	h.routeToHost(prefix)
}

// GuestLink is the TAP device for the VM of RouteToGuest.
const GuestLink = "guest"

// RouteToGuest puts a VM on the host into the host's network, with the addresses that QEMU's own NAT would give the VM.
func (h *Host) RouteToGuest() (guest netip.Addr) {
	gateway := netip.MustParsePrefix("10.0.2.2/24")
	tap := &netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: GuestLink, TxQLen: -1}, Mode: netlink.TUNTAP_MODE_TAP}
	h.Do(func() error { return addLink(tap, gateway) })
	h.Do(enableForwarding)
	h.routeToHost(gateway.Masked())
	return netip.MustParseAddr("10.0.2.15")
}
