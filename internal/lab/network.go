package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
)

// ServerAddress is the VPS's public address. Other hosts reach it through one NAT address.
const ServerAddress = "203.0.113.7"

// privateRanges hold the addresses of the hosts and the VMs behind a NAT.
var privateRanges = []string{"172.16.0.0/12", "10.0.0.0/8"}

// Network is a router, with one cable to each host and no route to anywhere else.
type Network struct {
	// ServerFlags are added to those of the k3s server that NewHub starts.
	ServerFlags []string
	// ServerConfig is the config.yaml of the k3s server that NewHub or NewCluster starts.
	ServerConfig string
	// OnDisk gives the hub's database a real disk, where a bare host has memory.
	OnDisk bool

	router namespaces
	hosts  *atomic.Int32
	// public is the address of the one host that this network is for, or zero.
	public netip.Addr
}

// NewNetwork makes an empty network.
func NewNetwork(t T) *Network { return newNetwork(t, &expr.Masq{}) }

func newNetwork(t T, nat *expr.Masq) *Network {
	require.True(t, sandbox.Inside(), "call lab.Main from TestMain")
	router, err := newNamespaces(unix.CLONE_NEWNET, func() error {
		conn := &nftables.Conn{}
		table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "nat"})
		chain := conn.AddChain(&nftables.Chain{
			Table: table, Name: "out", Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookPostrouting,
			Priority: nftables.ChainPriorityNATSource,
		})
		for _, prefix := range privateRanges {
			conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(
				matchLink(expr.MetaKeyOIFNAME, "public"), matchPrefix(source, prefix), []expr.Any{nat})})
		}
		return errors.Join(conn.Flush(), forward())
	}, "net")
	require.NoError(t, err)
	t.Cleanup(router.close)
	return &Network{router: router, hosts: new(atomic.Int32)}
}

// forward makes the calling thread's network namespace a router.
func forward() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o600) }

func matchLink(key expr.MetaKey, name string) []expr.Any {
	return []expr.Any{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Register: 1, Data: append([]byte(name), 0)}}
}

// port is a host's place on the router.
type port struct {
	network *Network
	name    string
	address netip.Addr
}

func (n *Network) newPort(public bool) port {
	if n.public.IsValid() {
		return port{n, n.public.String(), n.public}
	}
	if public {
		return port{n, "public", netip.MustParseAddr(ServerAddress)}
	}
	number := n.hosts.Add(1)
	return port{
		n, fmt.Sprintf("host%d", number), netip.AddrFrom4([4]byte{172, byte(31 - number/256), byte(number), 10}),
	}
}

// plug gives a new network namespace a link on this port, in place of whatever was plugged in before.
func (p port) plug(ns namespaces, link string) error {
	gateway := p.address.As4()
	gateway[3] = 1
	err := p.network.router.do(func() error {
		if old, err := netlink.LinkByName(p.name); err == nil {
			_ = netlink.LinkDel(old) // It may be going by itself, with its namespace.
		}
		cable := netlink.NewVeth(netlink.LinkAttrs{Name: p.name, TxQLen: -1})
		cable.PeerName, cable.PeerNamespace = link, netlink.NsFd(ns[0].Fd())
		return errors.Join(netlink.LinkAdd(cable), SetUp(p.name, netip.PrefixFrom(netip.AddrFrom4(gateway), 24)))
	})
	if err != nil {
		return err
	}
	return ns.do(func() error {
		return errors.Join(SetUp("lo"), SetUp(link, netip.PrefixFrom(p.address, 24)),
			netlink.RouteAdd(&netlink.Route{Gw: net.IP(gateway[:])}))
	})
}

// Announce has the router send one more address to the host, with no NAT in between.
func (h *Host) Announce(address netip.Addr) {
	h.Do(func() error { return SetUp("eth0", netip.PrefixFrom(address, 32)) })
	require.NoError(h.t, h.port.network.router.do(func() error {
		to := &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(32, 32)}
		return netlink.RouteAdd(&netlink.Route{Dst: to, Gw: h.port.address.AsSlice()})
	}))
}

// SetUp gives a link of the calling thread's namespace these addresses, and brings it up.
func SetUp(name string, addresses ...netip.Prefix) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	for _, address := range addresses {
		parsed, err := netlink.ParseAddr(address.String())
		if err != nil {
			return err
		}
		parsed.Flags = unix.IFA_F_NODAD
		if err := netlink.AddrAdd(link, parsed); err != nil {
			return err
		}
	}
	return netlink.LinkSetUp(link)
}
