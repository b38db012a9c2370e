package protocol

import (
	"net/netip"
	"net/url"
	"slices"
)

// What a worker reads from the roster of its lease, which may be nil.

// Several returns the roster if that has hubs to choose from, and else nil.
func (l *Lease) Several() []Hub {
	if l == nil || len(l.Roster) < 2 {
		return nil
	}
	return l.Roster
}

// HubAddresses returns the addresses on the tunnel of several hubs, in the roster's order.
func (l *Lease) HubAddresses() (addresses []netip.Addr) {
	for _, hub := range l.Several() {
		addresses = append(addresses, hub.Address)
	}
	return addresses
}

// Servers returns the k3s servers of several hubs, with first in front if it is among them. Else it returns first.
func (l *Lease) Servers(first *url.URL) (servers []*url.URL) {
	for _, hub := range l.Several() {
		if server, err := url.Parse(hub.Server); err == nil && *server == *first {
			servers = slices.Insert(servers, 0, server)
		} else if err == nil {
			servers = append(servers, server)
		}
	}
	if servers == nil {
		return []*url.URL{first}
	}
	return servers
}
