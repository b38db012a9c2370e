package firewall

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// Policy says what must be closed. The overlays always are.
type Policy struct {
	Tunnel string
	// Ports are closed on the public links, so that a private LAN keeps its access.
	Ports []Port
	// Exceptions stay open all the same.
	Exceptions []Exception
	// Cluster is the ranges of the pods and the services, as far as they are known. They need not be private.
	Cluster []netip.Prefix
	// Relays says that this is a hub, which counts what it passes on.
	Relays bool
	// Shared says that it is one of several hubs. It then closes etcd's ports too, and masquerades what it relays.
	Shared bool
}

// closed returns the ports to close on the public links. etcd listens on the tunnel's address only, but Linux takes
// packets for that on any link.
func (p Policy) closed() []Port {
	if p.Shared {
		return slices.Concat(p.Ports, EtcdPorts())
	}
	return p.Ports
}

// Exception is a port that one range may reach.
type Exception struct {
	Port Port
	From netip.Prefix
}

func (e Exception) String() string { return fmt.Sprintf("%s from %s", e.Port, e.From) }

func (p Policy) inCluster(addr netip.Addr) bool {
	return slices.ContainsFunc(p.Cluster, func(r netip.Prefix) bool { return r.Contains(addr) })
}

// PublicLinks returns the links that have a default route or a public address now, the tunnel aside.
func (p Policy) PublicLinks() (names []string, _ error) {
	routes, routeErr := netdump.Routes()
	routed := map[int]bool{}
	for _, route := range routes {
		// Cilium's proxy has a table whose default route leads to Cilium's own address on this machine.
		if gateway, _ := netip.AddrFromSlice(route.Gw); !netdump.IsDefault(route) ||
			route.Table != unix.RT_TABLE_MAIN && gateway.IsValid() && netdump.IsLocal(gateway.Unmap()) {
			continue
		}
		routed[route.LinkIndex] = true
		for _, hop := range route.MultiPath {
			routed[hop.LinkIndex] = true
		}
	}
	addresses, addressErr := netdump.Addresses(nil)
	addressed := map[int]bool{}
	for _, address := range addresses {
		addr := netdump.Prefix(address.IPNet).Addr()
		addressed[address.LinkIndex] = addressed[address.LinkIndex] || netdump.IsPublic(addr) && !p.inCluster(addr)
	}
	links, err := netdump.Links()
	for _, link := range links {
		attrs := link.Attrs()
		inner := attrs.Name == p.Tunnel || attrs.Flags&net.FlagLoopback != 0 || netdump.IsK3sLink(attrs.Name)
		if !inner && (routed[attrs.Index] || addressed[attrs.Index]) {
			names = append(names, attrs.Name)
		}
	}
	slices.Sort(names)
	return names, cmp.Or(routeErr, addressErr, err)
}

// Keeper keeps ports closed while routes change and others flush the ruleset. A link that was public once stays closed
// until the next boot: the Keeper remembers it through a flush, and the kernel's table through a restart of wgjoin.
type Keeper struct {
	Policy
	links []string
}

// Rules returns what should be in force now.
func (k *Keeper) Rules() (Rules, error) {
	public, err := k.PublicLinks()
	if k.links == nil {
		k.links = closedLinks()
	}
	all := slices.DeleteFunc(slices.Concat(k.links, public), func(name string) bool { return name == k.Tunnel })
	k.links = slices.Compact(slices.Sorted(slices.Values(all)))
	overlays, overlayErr := k.overlays()
	return Rules{k.Policy, k.links, overlays}, cmp.Or(err, overlayErr)
}

// Repair applies the rules if they are not in force, and then returns a line that says so.
func (k *Keeper) Repair() ([]string, error) {
	rules, err := k.Rules()
	if err != nil {
		return nil, err
	}
	if inForce, err := rules.InForce(); inForce || err != nil {
		return nil, err
	}
	if err := rules.Apply(); err != nil {
		return nil, err
	}
	return []string{rules.String()}, nil
}
