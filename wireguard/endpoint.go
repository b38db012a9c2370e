package wireguard

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/fault"
)

const lookupTimeout = 5 * time.Second

// resolve looks up the endpoints that are due. A failed lookup is an error only for a
// peer that has no endpoint yet; the others keep theirs while DNS is down.
func (t *Tunnel) resolve(ctx context.Context, config *Config, have wgtypes.Device) (map[wgtypes.Key]netip.AddrPort, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()

	existing, checkLoop := peersByKey(have), config.loopCheck()
	endpoints := map[wgtypes.Key]netip.AddrPort{}
	var failure error
	for _, peer := range config.peers {
		old := existing[peer.publicKey]
		last, known := t.endpoints[peer.publicKey]
		if peer.endpoint == "" || !wantsEndpoint(old, known && last != peer.endpoint, time.Now()) {
			continue
		}
		endpoint, err := lookup(ctx, peer.endpoint)
		if err == nil {
			err = checkLoop(endpoint.Addr())
		}
		if err == nil {
			endpoints[peer.publicKey] = endpoint
		} else if old == nil || old.Endpoint == nil {
			failure = &fault.Error{
				What: "cannot resolve the endpoint " + peer.endpoint,
				Why:  err.Error(),
				Fix:  "check the name and this machine's DNS, or give an address as Endpoint",
			}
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
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.AddrPort{}, err
	}
	return netip.AddrPortFrom(addrs[0].Unmap(), uint16(port)), nil
}

// Redial ends the session with the peer that reaches toward, looks its endpoint up again, and starts a handshake.
// WireGuard by itself waits 5 s between two. It returns the endpoint if that has moved.
func (t *Tunnel) Redial(ctx context.Context, config *Config, toward netip.Addr) (moved netip.AddrPort, err error) {
	have, err := observe(t.Name)
	if err != nil || !have.ours {
		return moved, err
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	existing := peersByKey(have.device)
	for _, peer := range config.peers {
		old := existing[peer.publicKey]
		if !peer.reaches(toward) || peer.endpoint == "" || old == nil {
			continue
		}
		endpoint := addrPort(old.Endpoint)
		if found, err := lookup(ctx, peer.endpoint); err == nil && found != endpoint && config.loopCheck()(found.Addr()) == nil {
			endpoint, moved = found, found
		}
		anew, _ := diffPeer(peer, nil, endpoint)
		err = errors.Join(err, withClient(func(client *wgctrl.Client) error {
			return client.ConfigureDevice(t.Name, wgtypes.Config{Peers: []wgtypes.PeerConfig{{PublicKey: peer.publicKey, Remove: true}, anew}})
		}))
	}
	return moved, err
}
