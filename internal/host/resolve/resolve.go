// Package resolve looks names up so that neither a DNS that is down nor a name's dead address keeps a machine out.
package resolve

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"strconv"
	"time"
)

// patience is how long DNS gets where there is an address to fall back on.
const patience = 1500 * time.Millisecond

// First returns the first address of a host.
func First(ctx context.Context, host string) (netip.Addr, error) {
	addrs, err := LastGood{}.Lookup(ctx, host)
	if err != nil {
		return netip.Addr{}, err
	}
	return addrs[0], nil
}

// LastGood is the address at which a name last answered. The zero value knows of none. Its JSON is stored.
type LastGood struct {
	Host    string     `json:"host"`
	Address netip.Addr `json:"address"`
}

// Lookup returns a host's addresses, the last good one first. That is the only one while DNS fails.
func (last LastGood) Lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	known := last.Host == host && last.Address.IsValid()
	if known {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil && known {
		return []netip.Addr{last.Address}, nil
	}
	for i := range addrs {
		addrs[i] = addrs[i].Unmap()
		if known && addrs[i] == last.Address {
			addrs[0], addrs[i] = addrs[i], addrs[0]
		}
	}
	return addrs, err
}

// Endpoints is Lookup for host:port. Without an error, it returns at least one.
func (last LastGood) Endpoints(ctx context.Context, address string) (found []netip.AddrPort, _ error) {
	host, portText, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	err = cmp.Or(err, portErr)
	if err != nil {
		return nil, err
	}
	addrs, err := last.Lookup(ctx, host)
	for _, addr := range addrs {
		found = append(found, netip.AddrPortFrom(addr, uint16(port)))
	}
	return found, err
}
