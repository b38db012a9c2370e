// Package resolve looks names up so that neither a DNS that is down nor a name's dead address keeps a machine out.
package resolve

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

// fallbackAfter is how long DNS gets where there is an address to fall back on.
const fallbackAfter = 1500 * time.Millisecond

// First returns the first address of a host.
func First(ctx context.Context, host string) (netip.Addr, error) {
	addrs, err := LastGood{}.Lookup(ctx, host)
	if err != nil {
		return netip.Addr{}, err
	}
	return addrs[0], nil
}

// LastGood is the address at which a name last answered. The zero value knows of no address. Its JSON is stored.
type LastGood struct {
	Host    string     `json:"host"`
	Address netip.Addr `json:"address"`
}

// resolver is the method of [net.Resolver] that this package uses.
type resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Lookup returns a host's addresses, with the last good one first. While DNS fails, it returns that one alone. Without
// an error, there is at least one address.
func (last LastGood) Lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	return last.lookup(ctx, net.DefaultResolver, host)
}

func (last LastGood) lookup(ctx context.Context, dns resolver, host string) ([]netip.Addr, error) {
	if last.Host != host || !last.Address.IsValid() {
		return lookupUnmapped(ctx, dns, host)
	}

	ctx, cancel := context.WithTimeout(ctx, fallbackAfter)
	defer cancel()
	addrs, err := lookupUnmapped(ctx, dns, host)
	if err != nil {
		return []netip.Addr{last.Address}, nil
	}
	if i := slices.Index(addrs, last.Address); i > 0 {
		addrs[0], addrs[i] = addrs[i], addrs[0]
	}
	return addrs, nil
}

// lookupUnmapped returns IPv4 addresses as such. The resolver may give them in IPv6's form.
func lookupUnmapped(ctx context.Context, dns resolver, host string) ([]netip.Addr, error) {
	addrs, err := dns.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	for i, addr := range addrs {
		addrs[i] = addr.Unmap()
	}
	return addrs, nil
}

// Endpoints is Lookup for host:port.
func (last LastGood) Endpoints(ctx context.Context, address string) ([]netip.AddrPort, error) {
	return last.endpoints(ctx, net.DefaultResolver, address)
}

func (last LastGood) endpoints(ctx context.Context, dns resolver, address string) ([]netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	addrs, err := last.lookup(ctx, dns, host)
	if err != nil {
		return nil, err
	}

	endpoints := make([]netip.AddrPort, len(addrs))
	for i, addr := range addrs {
		endpoints[i] = netip.AddrPortFrom(addr, uint16(port))
	}
	return endpoints, nil
}
