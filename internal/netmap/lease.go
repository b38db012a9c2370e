package netmap

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/secret"
)

// FromLease returns the link that a lease gives to the holder of key. The lease is checked as a wg-quick file is.
func FromLease(key wgtypes.Key, lease protocol.Lease) (*NetMap, error) {
	m := &NetMap{
		PrivateKey: secret.New(key.String()),
		Addresses:  []netip.Prefix{lease.Address},
		MTU:        lease.MTU,
		Table:      mainTable,
	}
	if lease.Address6.IsValid() {
		m.Addresses = append(m.Addresses, lease.Address6)
	}

	var problems []error
	for _, address := range m.Addresses {
		problems = append(problems, checkPrefix(address, address.String()))
	}
	if lease.MTU < minMTU || lease.MTU > maxMTU || len(lease.Peers) == 0 {
		problems = append(problems, fmt.Errorf("it has an MTU of %d, and %d peers", lease.MTU, len(lease.Peers)))
	}
	for _, leased := range lease.Peers {
		peer, peerProblems := peerFromLease(leased)
		m.Peers = append(m.Peers, peer)
		problems = append(problems, peerProblems...)
	}
	problems = append(problems, addHubAddresses(m.Peers, lease))
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}

	dropOverriddenPrefixes(m.Peers)
	problems = checkPeers(*m, func(index int) string { return fmt.Sprintf("peer %d", index+1) })
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return m, nil
}

// peerFromLease also returns the result of each check, which is nil for a check that has passed.
func peerFromLease(leased protocol.Peer) (Peer, []error) {
	key, err := parseKey(leased.PublicKey)
	peer := Peer{PublicKey: key, Keepalive: defaultKeepalive}
	problems := []error{err}

	if leased.Endpoint != "" {
		peer.Endpoint, err = parseEndpoint(leased.Endpoint)
		problems = append(problems, err)
	}
	for _, prefix := range leased.AllowedIPs {
		peer.AllowedIPs = append(peer.AllowedIPs, prefix.Masked())
		problems = append(problems, checkPrefix(prefix, prefix.String()))
	}
	return peer, problems
}

// addHubAddresses gives each hub of the roster its own addresses, which a lease leaves out for the hub that has the
// ranges.
func addHubAddresses(peers []Peer, lease protocol.Lease) error {
	for _, hub := range lease.Roster {
		i := slices.IndexFunc(peers, func(p Peer) bool { return p.PublicKey.String() == hub.PublicKey })
		if i < 0 || !hub.Address.Is4() || !lease.Address.Contains(hub.Address) {
			return fmt.Errorf("its hub %.63q is no peer, or has no address on the tunnel", hub.Name)
		}

		own := []netip.Prefix{singleIP(hub.Address)}
		if lease.Address6.Addr().Is6() {
			own = append(own, singleIP(samePlace(hub.Address, lease.Address, lease.Address6)))
		}
		peers[i].AllowedIPs = append(peers[i].AllowedIPs, without(own, peers[i].AllowedIPs)...)
	}
	return nil
}

// samePlace returns the address that has the same place in range6 as addr has in range4.
func samePlace(addr netip.Addr, range4, range6 netip.Prefix) netip.Addr {
	octets := addr.As4()
	base := range4.Masked().Addr().As4()
	result := range6.Masked().Addr().As16()
	lastFour := result[12:]
	for i := range octets {
		lastFour[i] |= octets[i] ^ base[i]
	}
	return netip.AddrFrom16(result)
}
