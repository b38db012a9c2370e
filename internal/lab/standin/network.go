package standin

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"os"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// flannelLink returns the link that flannel would choose.
func (f Flags) flannelLink() (under netlink.Link) {
	until(func() bool {
		if name := f.last("flannel-iface", ""); name != "" {
			under, _ = netlink.LinkByName(name)
		} else if routes, err := netlink.RouteGet(net.IPv4(198, 51, 100, 1)); err == nil {
			under, _ = netlink.LinkByIndex(routes[0].LinkIndex)
		}
		return under != nil
	})
	return under
}

func firstAddress(link netlink.Link) net.IP {
	if addresses, _ := netlink.AddrList(link, netlink.FAMILY_V4); len(addresses) > 0 {
		return addresses[0].IP
	}
	return nil
}

// startFlannel makes the device that flannel would, and reuses one on the same link and address whatever its MTU.
func startFlannel(under netlink.Link) error {
	if link, err := netlink.LinkByName("flannel.1"); err == nil {
		old := link.(*netlink.Vxlan)
		if old.VtepDevIndex == under.Attrs().Index && old.SrcAddr.Equal(firstAddress(under)) {
			return nil
		}
		check(netlink.LinkDel(link))
	}
	return netlink.LinkAdd(&netlink.Vxlan{
		LinkAttrs: netlink.LinkAttrs{Name: "flannel.1", MTU: under.Attrs().MTU - 50, Flags: net.FlagUp, TxQLen: -1},
		VxlanId:   1, VtepDevIndex: under.Attrs().Index, SrcAddr: firstAddress(under), Port: 8472,
	})
}

// startBridge does what the first pod would. As with CNI, a bridge that exists keeps its address.
func startBridge(podRange string) error {
	if _, err := netlink.LinkByName("cni0"); err == nil || podRange == "" {
		return nil
	}
	bridge := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "cni0", TxQLen: -1}}
	pods := netip.MustParsePrefix(podRange)
	return errors.Join(netlink.LinkAdd(bridge),
		netlink.AddrAdd(bridge, must(netlink.ParseAddr(netip.PrefixFrom(pods.Addr().Next(), pods.Bits()).String()))))
}

// ProxyTable holds the stand-in's kube-proxy rules.
func ProxyTable() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "kube-proxy"}
}

// startProxy turns forwarding on, and sends the API's service address to the address that the server advertises.
func (a *agent) startProxy() error {
	var servers []netip.AddrPort
	check(json.Unmarshal(a.fetch("apiservers"), &servers))
	service := a.clusterConfig().ServiceIPRange.IP.To4()
	service[3]++
	conn, table := &nftables.Conn{}, ProxyTable()
	conn.DelTable(conn.AddTable(table))
	conn.AddTable(table)
	add := func(name string, hook *nftables.ChainHook, priority *nftables.ChainPriority, exprs ...expr.Any) {
		chain := conn.AddChain(&nftables.Chain{
			Table: table, Name: name, Type: nftables.ChainTypeNAT, Hooknum: hook, Priority: priority,
		})
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: exprs})
	}
	mark := binary.NativeEndian.AppendUint32(nil, 0x4000)
	add("output", nftables.ChainHookOutput, nftables.ChainPriorityNATDest,
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: 16, Len: 4},
		&expr.Cmp{Register: 1, Data: service},
		&expr.Immediate{Register: 1, Data: mark}, &expr.Meta{Key: expr.MetaKeyMARK, SourceRegister: true, Register: 1},
		&expr.Immediate{Register: 1, Data: servers[0].Addr().AsSlice()},
		&expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, servers[0].Port())},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1, RegProtoMin: 2, Specified: true})
	add("postrouting", nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource,
		&expr.Meta{Key: expr.MetaKeyMARK, Register: 1}, &expr.Cmp{Register: 1, Data: mark}, &expr.Masq{})
	return errors.Join(os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o600), conn.Flush())
}
