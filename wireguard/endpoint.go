package wireguard

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/netmap"
)

const lookupTimeout = 5 * time.Second

// resolve looks up the endpoints that are due. A failed lookup is an error only for a
// peer that has no endpoint yet; the others keep theirs while DNS is down.
func (t *Tunnel) resolve(ctx context.Context, want netmap.NetMap, have wgtypes.Device) (netmap.Endpoints, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()

	existing, checkLoop := netmap.PeersByKey(have), want.LoopCheck()
	endpoints := netmap.Endpoints{}
	var failure error
	for _, peer := range want.Peers {
		old := existing[peer.PublicKey]
		last, known := t.endpoints[peer.PublicKey]
		if peer.Endpoint == "" || !netmap.WantsEndpoint(old, known && last != peer.Endpoint, time.Now()) {
			continue
		}
		endpoint, err := lookup(ctx, peer.Endpoint)
		if err == nil {
			err = checkLoop(endpoint.Addr())
		}
		if err == nil {
			endpoints[peer.PublicKey] = endpoint
		} else if old == nil || old.Endpoint == nil {
			failure = fault.Wrap(err, "cannot resolve the endpoint "+peer.Endpoint,
				"check the name and this machine's DNS, or give an address as Endpoint")
		}
	}
	return endpoints, failure
}

func lookup(ctx context.Context, endpoint string) (netip.AddrPort, error) {
	if literal, err := netip.ParseAddrPort(endpoint); err == nil {
		return netip.AddrPortFrom(literal.Addr().Unmap(), literal.Port()), nil
	}
	host, portText, _ := net.SplitHostPort(endpoint) // Parse checked the form.
	port, _ := strconv.ParseUint(portText, 10, 16)
	addr, err := netdump.Lookup(ctx, host)
	return netip.AddrPortFrom(addr, uint16(port)), err
}

// Redial ends the session with the peer that reaches toward, looks its endpoint up again, and starts a handshake.
// WireGuard by itself waits 5 s between handshakes. It returns the endpoint if that has moved.
func (t *Tunnel) Redial(ctx context.Context, config *Config, toward netip.Addr) (moved netip.AddrPort, err error) {
	have, err := observe(t.Name)
	if err != nil || !have.Ours {
		return moved, err
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	want, existing := config.netMap(), netmap.PeersByKey(have.Device)
	for _, peer := range want.Peers {
		old := existing[peer.PublicKey]
		if !peer.Reaches(toward) || peer.Endpoint == "" || old == nil {
			continue
		}
		endpoint := netdump.AddrPort(old.Endpoint)
		found, lookupErr := lookup(ctx, peer.Endpoint)
		if lookupErr == nil && found != endpoint && want.LoopCheck()(found.Addr()) == nil {
			endpoint, moved = found, found
		}
		anew, _ := netmap.DiffPeer(peer, nil, endpoint)
		change := wgtypes.Config{Peers: []wgtypes.PeerConfig{{PublicKey: peer.PublicKey, Remove: true}, anew}}
		err = errors.Join(err, netdump.ConfigureDevice(t.Name, change))
	}
	return moved, err
}
