package wireguard

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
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

// resolve looks up the endpoints that are due, side by side. A failed lookup is an error only for a
// peer that has no endpoint yet; the others keep theirs while DNS is down.
func (t *Tunnel) resolve(ctx context.Context, want netmap.NetMap, have wgtypes.Device) (netmap.Endpoints, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	existing := netmap.PeersByKey(have)
	chosen, failures := make([]netip.AddrPort, len(want.Peers)), make([]error, len(want.Peers))
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for i, peer := range want.Peers {
		old := existing[peer.PublicKey]
		last, known := t.endpoints[peer.PublicKey]
		if peer.Endpoint != "" && netmap.WantsEndpoint(old, known && last != peer.Endpoint, time.Now()) {
			lookups.Go(func() error {
				current := netdump.AddrPort(cmp.Or(old, &wgtypes.Peer{}).Endpoint)
				chosen[i], failures[i] = choose(ctx, want, peer, current)
				return nil
			})
		}
	}
	_ = lookups.Wait() // None returns an error.
	endpoints := netmap.Endpoints{}
	for i, peer := range want.Peers {
		if chosen[i].IsValid() {
			endpoints[peer.PublicKey] = chosen[i]
		}
	}
	return endpoints, errors.Join(failures...)
}

// choose returns the zero endpoint to leave the current one as it is.
func choose(ctx context.Context, want netmap.NetMap, peer netmap.Peer, current netip.AddrPort) (
	none netip.AddrPort, _ error) {
	found, err := lookup(ctx, want, peer)
	switch {
	case slices.Contains(found, current): // Redial may have chosen it.
		return current, nil
	case err == nil:
		return found[0], nil
	case current.IsValid():
		return none, nil
	default:
		return none, netmap.Unresolved{Peer: peer, Fault: fault.Wrap(err, "cannot resolve the endpoint "+peer.Endpoint,
			"check the name and this machine's DNS, or give an address as Endpoint")}
	}
}

// lookup returns each endpoint at which a peer can be called, or an error if there is none.
func lookup(ctx context.Context, want netmap.NetMap, peer netmap.Peer) (found []netip.AddrPort, err error) {
	if literal, err := netip.ParseAddrPort(peer.Endpoint); err == nil { // Parse has checked it for a loop.
		return []netip.AddrPort{netip.AddrPortFrom(literal.Addr().Unmap(), literal.Port())}, nil
	}
	host, portText, _ := net.SplitHostPort(peer.Endpoint) // Parse checked the form.
	port, _ := strconv.ParseUint(portText, 10, 16)
	addrs, err := want.LastGood.Lookup(ctx, host)
	checkLoop := want.LoopCheck()
	for _, addr := range addrs {
		err = checkLoop(addr)
		if err == nil {
			found = append(found, netip.AddrPortFrom(addr, uint16(port)))
		}
	}
	if len(found) > 0 {
		return found, nil
	}
	return nil, err
}

// Redial ends the session with the peer that reaches toward, looks its endpoint up again, and starts a handshake
// at the name's next address. WireGuard by itself waits 5 s between handshakes.
// It returns the endpoint if that has moved.
func (t *Tunnel) Redial(ctx context.Context, config *Config, toward netip.Addr) (moved netip.AddrPort, err error) {
	have, err := observe(t.Name)
	if err != nil || !have.Ours {
		return moved, err
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	want, existing := *config, netmap.PeersByKey(have.Device)
	for _, peer := range want.Peers {
		old := existing[peer.PublicKey]
		if peer.PublicKey != want.PeerFor(toward).PublicKey || peer.Endpoint == "" || old == nil {
			continue
		}
		endpoint := netdump.AddrPort(old.Endpoint)
		if found, err := lookup(ctx, want, peer); err == nil {
			if next := found[(slices.Index(found, endpoint)+1)%len(found)]; next != endpoint {
				endpoint, moved = next, next
			}
		}
		anew, _ := netmap.DiffPeer(peer, nil, endpoint)
		change := wgtypes.Config{Peers: []wgtypes.PeerConfig{{PublicKey: peer.PublicKey, Remove: true}, anew}}
		err = errors.Join(err, netdump.ConfigureDevice(t.Name, change))
	}
	return moved, err
}
