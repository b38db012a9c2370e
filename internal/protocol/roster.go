package protocol

import (
	"net/netip"
	"net/url"
)

// Hub is one entry of a roster.
type Hub struct {
	// Name is that of its server's Node.
	Name      string     `json:"name"`
	Address   netip.Addr `json:"address"`
	PublicKey string     `json:"public-key"`
	Endpoint  string     `json:"endpoint"`
	// Server is where its k3s answers on the tunnel.
	Server string `json:"server"`
}

// Roster lists a cluster's hubs, in the order in which they relay.
type Roster []Hub

// AllHubs returns the lease's roster, which has at least one entry. A single hub leaves the roster out, on the wire and
// so on disk, and its entry is then made from the rest of the lease. Only a nil lease has no hubs.
func (l *Lease) AllHubs() Roster {
	if l == nil {
		return nil
	}
	if len(l.Roster) > 0 {
		return l.Roster
	}

	only := Hub{Server: l.Server}
	if len(l.Peers) > 0 {
		only.PublicKey = l.Peers[0].PublicKey
		only.Endpoint = l.Peers[0].Endpoint
	}
	if server, err := url.Parse(l.Server); err == nil {
		only.Address, _ = netip.ParseAddr(server.Hostname()) // A hub's k3s answers at the hub's address.
	}
	return Roster{only}
}

// Addresses returns the hubs' addresses on the tunnel.
func (r Roster) Addresses() []netip.Addr {
	var addresses []netip.Addr
	for _, hub := range r {
		addresses = append(addresses, hub.Address)
	}
	return addresses
}

// Endpoints returns the hubs' public host:port.
func (r Roster) Endpoints() []string {
	var endpoints []string
	for _, hub := range r {
		endpoints = append(endpoints, hub.Endpoint)
	}
	return endpoints
}
