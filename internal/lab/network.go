package lab

import (
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
)

// ServerAddress is the VPS's public address. Other hosts reach the VPS through one NAT address.
const ServerAddress = "203.0.113.7"

// publicLink is the router's link to ServerAddress, or to the router above. What leaves there is masqueraded.
const publicLink = "public"

// privateRanges hold the addresses of the hosts and the VMs behind a NAT.
func privateRanges() []netip.Prefix {
	return []netip.Prefix{netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("10.0.0.0/8")}
}

// Network is a router, with one cable to each host and no route to anywhere else.
type Network struct {
	// ServerFlags are added to the flags of the k3s server that NewHub starts.
	ServerFlags []string
	// ServerConfig is the config.yaml of the k3s server that NewHub or NewCluster starts.
	ServerConfig string
	// OnDisk gives the hub's database a real disk, where a bare host has memory.
	OnDisk bool

	router namespaces
	// hosts counts the hosts that have a private address.
	hosts *atomic.Int32
	// public is set by Internet, whose network is for the one host with this address.
	public netip.Addr
}

// NewNetwork makes an empty network.
func NewNetwork(t T) *Network { return newNetwork(t, &expr.Masq{}) }

func newNetwork(t T, masquerade *expr.Masq) *Network {
	require.True(t, sandbox.Inside(), "call lab.Main from TestMain")
	router, err := newNamespaces(unix.CLONE_NEWNET, "net")
	require.NoError(t, err)
	t.Cleanup(router.close)

	changeNFTables(t, router, func(conn *nftables.Conn) {
		chain := natChain()
		conn.AddTable(chain.Table)
		conn.AddChain(chain)
		addNATRules(conn, publicLink, masquerade)
	})
	require.NoError(t, router.do(enableForwarding))
	return &Network{router: router, hosts: new(atomic.Int32)}
}

// natChain describes the chain in which a router changes source addresses.
func natChain() *nftables.Chain {
	return &nftables.Chain{
		Table:    &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "nat"},
		Name:     "out",
		Type:     nftables.ChainTypeNAT,
		Hooknum:  nftables.ChainHookPostrouting,
		Priority: nftables.ChainPriorityNATSource,
	}
}

// addNATRules applies action to the packets from private addresses that leave the router on a link.
func addNATRules(conn *nftables.Conn, link string, action ...expr.Any) {
	chain := natChain()
	for _, prefix := range privateRanges() {
		exprs := slices.Concat(matchOutputLink(link), matchSource(prefix), action)
		conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: exprs})
	}
}

// NewNAT makes a network behind a router of its own, which has this address on the internet. Like a home's router, it
// drops what nobody has asked for. With random, it gives each flow another port, so that no hole can be punched.
func (n *Network) NewNAT(t T, public string, random bool) *Network {
	inner := newNetwork(t, &expr.Masq{FullyRandom: random})
	inner.hosts = n.hosts // Sharing the count keeps a private address out of two networks.

	outerPort := port{router: n.router, name: public, address: netip.MustParseAddr(public)}
	require.NoError(t, outerPort.plug(inner.router, publicLink))
	inner.SilenceNAT(t)
	for _, prefix := range privateRanges() {
		drop(t, n.router, nftables.ChainHookForward, matchInputLink(outerPort.name), matchDestination(prefix))
	}
	return inner
}

// SilenceNAT makes the router drop what is sent to its own address, as AWS's NAT gateway does.
func (n *Network) SilenceNAT(t T) { drop(t, n.router, nftables.ChainHookInput) }

// Internet returns the network in which one host gets this address, with no NAT.
func (n *Network) Internet(public string) *Network {
	return &Network{router: n.router, public: netip.MustParseAddr(public)}
}

// AnotherVPS is Internet for a host that the hosts behind the NAT reach too. The new VPS sees them at the same address
// as the first VPS does. Each VPS needs a /24 of its own.
func (n *Network) AnotherVPS(t T, public string) *Network {
	natAddress := gatewayOf(netip.MustParseAddr(ServerAddress))
	changeNFTables(t, n.router, func(conn *nftables.Conn) {
		addNATRules(conn, public,
			&expr.Immediate{Register: 1, Data: natAddress.AsSlice()},
			&expr.NAT{Type: expr.NATTypeSourceNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1})
	})
	return n.Internet(public)
}
