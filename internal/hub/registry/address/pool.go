// Package address decides which address of the tunnel's range a machine gets.
package address

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Network is the tunnel's range.
type Network struct {
	// Own is the hub's address, with the length of the range.
	Own netip.Prefix
	// Own6 is the same for IPv6, or zero.
	Own6 netip.Prefix
}

// Prefixes returns the addresses that go with a leased one, IPv4 first, each with the length of its range. The IPv6
// address has the same place in its range as the IPv4 one, so it needs no record.
func (n Network) Prefixes(leased netip.Addr) []netip.Prefix {
	prefixes := []netip.Prefix{netip.PrefixFrom(leased, n.Own.Bits())}
	if !n.Own6.IsValid() {
		return prefixes
	}
	ipv4 := leased.As4()
	base := n.Own.Masked().Addr().As4()
	ipv6 := n.Own6.Masked().Addr().As16()
	for i := range ipv4 {
		ipv6[len(ipv6)-len(ipv4)+i] |= ipv4[i] ^ base[i]
	}
	return append(prefixes, netip.PrefixFrom(netip.AddrFrom16(ipv6), n.Own6.Bits()))
}

// HostRanges returns the addresses that go with a leased one, each as a range of one address.
func (n Network) HostRanges(leased netip.Addr) []netip.Prefix {
	ranges := n.Prefixes(leased)
	for i, prefix := range ranges {
		ranges[i] = netip.PrefixFrom(prefix.Addr(), prefix.Addr().BitLen())
	}
	return ranges
}

// Pool is the tunnel's range, and what is taken in it beside the records.
type Pool struct {
	Network
	// Keys are the WireGuard keys of the hub itself, and of the operator's peers on an adopted link.
	Keys []string
	// Ranges are the allowed IPs of the operator's peers.
	Ranges []netip.Prefix
	// Nodes are the cluster's. The records may not know them all, as after a restore.
	Nodes []*kube.Node
	// Remembered names the worker to which others may still send an address's packets directly. Only that worker can
	// have the address.
	Remembered map[netip.Addr]string
}

// NodeAddresses returns the addresses of the Node with this name.
func (p Pool) NodeAddresses(name string) []netip.Addr {
	for _, node := range p.Nodes {
		if node.Name == name {
			return node.Addresses
		}
	}
	return nil
}

func (p Pool) addressesOfOtherNodes(name string) map[netip.Addr]bool {
	addresses := make(map[netip.Addr]bool, len(p.Nodes))
	for _, node := range p.Nodes {
		if node.Name == name {
			continue
		}
		for _, addr := range node.Addresses {
			addresses[addr] = true
		}
	}
	return addresses
}

// Displaced reports whether another Node has the lease's address, and the lease's own Node has not. A restore causes
// that if the address was leased again after the backup.
func (p Pool) Displaced(lease registry.Lease) bool {
	if slices.Contains(p.NodeAddresses(lease.Name), lease.Address) {
		return false
	}
	return p.addressesOfOtherNodes(lease.Name)[lease.Address]
}

// reserves reports whether the hub itself, or a peer of the operator's, has this address or its IPv6 twin.
func (p Pool) reserves(leased netip.Addr) bool {
	for _, prefix := range p.Prefixes(leased) {
		addr := prefix.Addr()
		if addr == p.Own.Addr() || addr == p.Own6.Addr() {
			return true
		}
		if slices.ContainsFunc(p.Ranges, func(r netip.Prefix) bool { return r.Contains(addr) }) {
			return true
		}
	}
	return false
}

// Next returns the address for a machine: the one that the Node of this name has, else one that was never used, else
// the one that has been free for longest, since a dead node's address may linger in routes and caches. A machine that
// has no Node gives "" as its name.
func (p Pool) Next(records registry.Records, name string) (netip.Addr, error) {
	free := p.freeFor(records, name)
	for _, addr := range p.NodeAddresses(name) {
		if free(addr) {
			return addr, nil
		}
	}
	if addr, found := p.neverUsed(records, free); found {
		return addr, nil
	}
	if addr, found := freedFirst(records.Freed, free); found {
		return addr, nil
	}
	return netip.Addr{}, &fault.Error{
		Code: protocol.PoolFull,
		What: fmt.Sprintf("the hub has no free address in %s", p.Own.Masked()),
		Fix:  "wait for the nodes that are gone to be reaped, or remove them with: wgjoin hub remove NAME",
	}
}

// freeFor returns a test of whether the machine with this name may have an address.
func (p Pool) freeFor(records registry.Records, name string) func(netip.Addr) bool {
	network := p.Own.Masked()
	otherNodes := p.addressesOfOtherNodes(name)
	return func(addr netip.Addr) bool {
		isHost := network.Contains(addr) && addr != network.Addr() && network.Contains(addr.Next())
		if !isHost || otherNodes[addr] || records.HasAddress(addr) {
			return false
		}
		if remembered := p.Remembered[addr]; remembered != "" && remembered != name {
			return false
		}
		return !p.reserves(addr)
	}
}

// neverUsed goes round the range from the cursor, and prefers the hub's own share.
func (p Pool) neverUsed(records registry.Records, free func(netip.Addr) bool) (netip.Addr, bool) {
	network := p.Own.Masked()
	inShare := shareOf(records.Roster(), p.Own.Addr())
	var first netip.Addr
	addr := records.Cursor
	for range 1 << (32 - network.Bits()) {
		addr = addr.Next()
		if !network.Contains(addr) {
			addr = network.Addr()
		}
		if !free(addr) || records.Freed.Has(addr.String()) {
			continue
		}
		if inShare(addr) {
			return addr, true
		}
		if !first.IsValid() {
			first = addr
		}
	}
	return first, first.IsValid()
}

// shareOf returns which addresses a hub takes first. Of three hubs each takes every third, so that in a burst of joins
// they do not all reach for the same address.
func shareOf(roster []registry.Hub, own netip.Addr) func(netip.Addr) bool {
	place := slices.IndexFunc(roster, func(hub registry.Hub) bool { return hub.Address == own })
	return func(addr netip.Addr) bool {
		return place < 0 || int(addr.As4()[3])%len(roster) == place
	}
}
