package standin

import (
	"encoding/binary"
	"net"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The functions in this file leave on a machine what flannel, CNI and kube-proxy would, where those do not run.

const (
	overlayLink   = "flannel.1"
	vxlanPort     = 8472
	vxlanOverhead = 50
)

// imitateFlannel makes flannel's device on a link. As flannel does, it keeps a device that has the same link and
// address, whatever that device's MTU.
func imitateFlannel(under netlink.Link) error {
	if link, err := netlink.LinkByName(overlayLink); err == nil {
		old := link.(*netlink.Vxlan)
		if old.VtepDevIndex == under.Attrs().Index && old.SrcAddr.Equal(firstAddress(under)) {
			return nil
		}
		check(netlink.LinkDel(old))
	}
	return netlink.LinkAdd(&netlink.Vxlan{
		LinkAttrs: netlink.LinkAttrs{
			Name:   overlayLink,
			MTU:    under.Attrs().MTU - vxlanOverhead,
			Flags:  net.FlagUp,
			TxQLen: -1,
		},
		VxlanId:      1,
		VtepDevIndex: under.Attrs().Index,
		SrcAddr:      firstAddress(under),
		Port:         vxlanPort,
	})
}

// imitateBridge makes the bridge that the first pod would get. As with CNI, a bridge that exists keeps its address.
func imitateBridge(podRange string) error {
	const name = "cni0"
	if podRange == "" {
		return nil
	}
	if _, err := netlink.LinkByName(name); err == nil {
		return nil
	}

	bridge := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: name, TxQLen: -1}}
	if err := netlink.LinkAdd(bridge); err != nil {
		return err
	}
	pods := netip.MustParsePrefix(podRange)
	gateway := netip.PrefixFrom(pods.Addr().Next(), pods.Bits())
	return netlink.AddrAdd(bridge, must(netlink.ParseAddr(gateway.String())))
}

// ProxyTable holds the stand-in's kube-proxy rules.
func ProxyTable() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "kube-proxy"}
}

// imitateKubeProxy turns forwarding on, and sends what is meant for the Service "kubernetes" to a server.
func imitateKubeProxy(server netip.AddrPort, services *net.IPNet) error {
	if err := enableNetSysctl("ipv4/ip_forward"); err != nil {
		return err
	}

	const destinationOffset = 16 // in an IPv4 header
	serviceIP := netip.AddrFrom4([4]byte(services.IP.To4())).Next()
	masqueradeMark := binary.NativeEndian.AppendUint32(nil, 0x4000)
	redirect := []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: destinationOffset, Len: 4},
		&expr.Cmp{Register: 1, Data: serviceIP.AsSlice()},

		&expr.Immediate{Register: 1, Data: masqueradeMark},
		&expr.Meta{Key: expr.MetaKeyMARK, SourceRegister: true, Register: 1},

		&expr.Immediate{Register: 1, Data: server.Addr().AsSlice()},
		&expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, server.Port())},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1, RegProtoMin: 2, Specified: true},
	}
	masquerade := []expr.Any{
		&expr.Meta{Key: expr.MetaKeyMARK, Register: 1},
		&expr.Cmp{Register: 1, Data: masqueradeMark},
		&expr.Masq{},
	}

	// Adding the table first makes the deletion succeed, whether or not an earlier start has left the table.
	conn := &nftables.Conn{}
	conn.AddTable(ProxyTable())
	conn.DelTable(ProxyTable())
	conn.AddTable(ProxyTable())
	addProxyChain(conn, "output", nftables.ChainHookOutput, nftables.ChainPriorityNATDest, redirect)
	addProxyChain(conn, "postrouting", nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource, masquerade)
	return conn.Flush()
}

// addProxyChain adds a NAT chain with one rule to ProxyTable.
func addProxyChain(
	conn *nftables.Conn, name string, hook *nftables.ChainHook, priority *nftables.ChainPriority, rule []expr.Any,
) {
	chain := conn.AddChain(&nftables.Chain{
		Table:    ProxyTable(),
		Name:     name,
		Type:     nftables.ChainTypeNAT,
		Hooknum:  hook,
		Priority: priority,
	})
	conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: rule})
}
