package wireguard

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/netmap"
)

const (
	lookupTimeout = 5 * time.Second
	lookupsAtOnce = 32
)

// resolve looks up the endpoints that are due, side by side. Its error joins a [netmap.Unresolved] for each peer that
// is left with no endpoint. The other peers keep theirs while DNS is down.
func (t *Tunnel) resolve(ctx context.Context, want netmap.NetMap, have wgtypes.Device) (netmap.Endpoints, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()

	existing := netmap.PeersByKey(have)
	chosen := make([]netip.AddrPort, len(want.Peers))
	failures := make([]error, len(want.Peers))
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for i, peer := range want.Peers {
		old := existing[peer.PublicKey]
		if !t.isDue(peer, old) {
			continue
		}
		lookups.Go(func() error {
			chosen[i], failures[i] = chooseEndpoint(ctx, want, peer, endpointOf(old))
			return nil
		})
	}
	_ = lookups.Wait() // The group only limits how many run at once.

	endpoints := netmap.Endpoints{}
	for i, peer := range want.Peers {
		if chosen[i].IsValid() {
			endpoints[peer.PublicKey] = chosen[i]
		}
	}
	return endpoints, errors.Join(failures...)
}

// isDue reports whether a peer's endpoint should be looked up and set now.
func (t *Tunnel) isDue(peer netmap.Peer, have *wgtypes.Peer) bool {
	applied, known := t.appliedEndpoints[peer.PublicKey]
	edited := known && applied != peer.Endpoint
	return peer.Endpoint != "" && netmap.WantsEndpoint(have, edited, time.Now())
}

// noteEndpoints remembers which configured endpoints have been applied. An edit that could not be looked up stays due.
func (t *Tunnel) noteEndpoints(want netmap.NetMap, set netmap.Endpoints) {
	applied := make(map[wgtypes.Key]string, len(want.Peers))
	for _, peer := range want.Peers {
		_, wasSet := set[peer.PublicKey]
		before, known := t.appliedEndpoints[peer.PublicKey]
		if known && !wasSet {
			applied[peer.PublicKey] = before
		} else {
			applied[peer.PublicKey] = peer.Endpoint
		}
	}
	t.appliedEndpoints = applied
}

// endpointOf takes nil for a peer that the link lacks.
func endpointOf(peer *wgtypes.Peer) netip.AddrPort {
	if peer == nil {
		return netip.AddrPort{}
	}
	return netdump.AddrPort(peer.Endpoint)
}

// chooseEndpoint returns the zero endpoint to leave the current one as it is.
func chooseEndpoint(ctx context.Context, want netmap.NetMap, peer netmap.Peer, current netip.AddrPort) (
	netip.AddrPort, error) {
	found, err := lookup(ctx, want, peer)
	if err != nil {
		if current.IsValid() {
			return netip.AddrPort{}, nil
		}
		failure := fault.Wrap(err, "cannot resolve the endpoint "+peer.Endpoint,
			"check the name and this machine's DNS, or give an address as Endpoint")
		return netip.AddrPort{}, netmap.Unresolved{Peer: peer, Fault: failure}
	}

	if slices.Contains(found, current) { // Redial may have chosen the current one.
		return current, nil
	}
	return found[0], nil
}

// lookup returns each endpoint at which a peer can be reached, or an error if there is none.
func lookup(ctx context.Context, want netmap.NetMap, peer netmap.Peer) ([]netip.AddrPort, error) {
	if literal, err := netip.ParseAddrPort(peer.Endpoint); err == nil { // Parse has checked an address for a loop.
		return []netip.AddrPort{netip.AddrPortFrom(literal.Addr().Unmap(), literal.Port())}, nil
	}
	endpoints, err := want.LastGood.Endpoints(ctx, peer.Endpoint)
	if err != nil {
		return nil, err
	}

	checkLoop := want.LoopCheck()
	var usable []netip.AddrPort
	var loopErr error
	for _, endpoint := range endpoints {
		if err := checkLoop(endpoint.Addr()); err != nil {
			loopErr = err
			continue
		}
		usable = append(usable, endpoint)
	}
	if len(usable) == 0 {
		return nil, loopErr
	}
	return usable, nil
}

// Redial ends the session with the peer that reaches toward, looks that peer's endpoint up again, and starts a
// handshake at the name's next address. WireGuard by itself waits 5 s between handshakes. Redial returns the endpoint
// if that has moved.
func (t *Tunnel) Redial(ctx context.Context, config *Config, toward netip.Addr) (moved netip.AddrPort, err error) {
	have, err := observe(t.Name)
	if err != nil || !have.Ours {
		return netip.AddrPort{}, err
	}
	peer := config.PeerFor(toward)
	old := netmap.PeersByKey(have.Device)[peer.PublicKey]
	if peer.Endpoint == "" || old == nil {
		return netip.AddrPort{}, nil
	}

	current := endpointOf(old)
	next := nextEndpoint(ctx, *config, peer, current)
	remove := wgtypes.PeerConfig{PublicKey: peer.PublicKey, Remove: true}
	add, _ := netmap.DiffPeer(peer, nil, next)
	if err := netdump.ConfigureDevice(t.Name, wgtypes.Config{Peers: []wgtypes.PeerConfig{remove, add}}); err != nil {
		return netip.AddrPort{}, err
	}

	if next == current {
		return netip.AddrPort{}, nil
	}
	return next, nil
}

// nextEndpoint returns the peer's endpoint that follows current, or current while DNS is down.
func nextEndpoint(ctx context.Context, want netmap.NetMap, peer netmap.Peer, current netip.AddrPort) netip.AddrPort {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, err := lookup(ctx, want, peer)
	if err != nil {
		return current
	}
	next := slices.Index(found, current) + 1
	return found[next%len(found)]
}
