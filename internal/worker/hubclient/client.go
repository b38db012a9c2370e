// Package hubclient is a worker's side of its hubs. It owns the lease, the long poll and the choice of hub.
//
// The service has one [Client]. Each attempt to join gets its lease through a [Session]. Once the tunnel is up,
// [Client.Follow] keeps a request open at a hub, and tells its [Subscribers] what comes of that. One [Ranking] decides
// which hub is asked first and which one relays. A single hub is a ranking of one.
//
// The package changes neither the link nor the firewall. Its subscribers do.
package hubclient

import (
	"bytes"
	"net/netip"
	"net/url"
	"slices"
	"sync"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// Client is safe for concurrent use.
type Client struct {
	root    host.Root
	ranking *Ranking

	// Tests replace the client's three ways to the outside.
	connect    func(protocol.Hubs, state.Enrolment) connection
	openEchoes func() (echoes, error)
	readLink   func(name string) (wgtypes.Device, error)

	mu   sync.Mutex
	held membership
}

// membership is the enrolment that is on disk, with what else it takes to call its hubs.
type membership struct {
	enrolment state.Enrolment
	node      state.Node
	// replaced is closed once requests that were made with this membership are out of date.
	replaced chan struct{}
}

// New reads nothing yet.
func New(root host.Root) *Client {
	return &Client{
		root:       root,
		ranking:    &Ranking{},
		connect:    connectOverTLS,
		openEchoes: func() (echoes, error) { return pathprobe.OpenEchoes() },
		readLink:   netdump.Device,
		held:       membership{replaced: make(chan struct{})},
	}
}

// Relay returns the address of the hub that should have the tunnel's range. It is zero until there is a lease.
func (c *Client) Relay() netip.Addr { return c.ranking.Relay() }

// RankServers puts the k3s servers of silent hubs last, and otherwise keeps their order.
func (c *Client) RankServers(servers []*url.URL) []*url.URL {
	return AnsweringFirst(servers, func(hub netip.Addr) bool { return !c.ranking.isSilent(hub) })
}

func (c *Client) membership() membership {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held
}

// adopt takes an enrolment that is on disk. If its requests would differ from the last one's, the poll starts over.
func (c *Client) adopt(enrolment state.Enrolment, node state.Node) {
	roster := enrolment.Lease.AllHubs()
	c.ranking.SetRoster(roster, relayOnLink(c.readLink, node.Interface, roster))

	c.mu.Lock()
	defer c.mu.Unlock()
	if !sameRequests(c.held.enrolment, enrolment) {
		c.ranking.prefer("") // The hub that gave the lease will not find it outdated.
		close(c.held.replaced)
		c.held.replaced = make(chan struct{})
	}
	c.held.enrolment = enrolment
	c.held.node = node
}

func sameRequests(a, b state.Enrolment) bool {
	return leaseVersion(a.Lease) == leaseVersion(b.Lease) &&
		bytes.Equal(a.Keys.TLS, b.Keys.TLS) &&
		slices.Equal(a.Named(), b.Named()) &&
		slices.Equal(a.Trusted(), b.Trusted())
}

// leaseVersion is what the poll tells the hub of the lease. An older wgjoin may have saved the lease of several hubs
// without its roster, and the hub must find such a lease outdated.
func leaseVersion(lease *protocol.Lease) protocol.LeaseVersion {
	version := lease.Version()
	if lease != nil && len(lease.Peers) > 1 && len(lease.Roster) == 0 {
		version.Hubs = "no roster"
	}
	return version
}

// whereToLook lists the addresses of an enrolment's hubs, best first. A hub can move, so the list has what the lease
// says and what the settings say, and falls back on where the tunnel has last heard each hub from.
func (c *Client) whereToLook(enrolment state.Enrolment, node state.Node) protocol.Hubs {
	var leased []string
	if enrolment.Lease != nil {
		leased = enrolment.Lease.Hubs
	}
	named := enrolment.Named()
	roster := enrolment.Lease.AllHubs()

	return protocol.Hubs{
		Addresses: c.ranking.order(slices.Concat(leased, named)),
		Fallback:  func() []string { return heardEndpoints(c.readLink, node.Interface, roster) },
		Named:     named,
		Watch:     len(failoverHubs(roster)) > 0 || len(named) > 1,
		LastGood:  node.LastGood,
	}
}
