package netmap

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/secret"
)

// FromLease returns the link that a lease gives to the holder of key. It is checked as a wg-quick file is.
func FromLease(key wgtypes.Key, lease protocol.Lease) (*NetMap, error) {
	m := &NetMap{PrivateKey: secret.New(key.String()), MTU: lease.MTU, Table: mainTable}
	m.Addresses = []netip.Prefix{lease.Address}
	problems := []error{checkPrefix(lease.Address, lease.Address.String())}
	if second := lease.Address6; second.IsValid() {
		m.Addresses, problems = append(m.Addresses, second), append(problems, checkPrefix(second, second.String()))
	}
	if lease.MTU < 576 || lease.MTU > 65535 || len(lease.Peers) == 0 {
		problems = append(problems, fmt.Errorf("it has an MTU of %d, and %d peers", lease.MTU, len(lease.Peers)))
	}
	for _, leased := range lease.Peers {
		peer := Peer{Keepalive: defaultKeepalive}
		problems = append(problems, peer.set("publickey", leased.PublicKey))
		if leased.Endpoint != "" {
			problems = append(problems, peer.set("endpoint", leased.Endpoint))
		}
		for _, prefix := range leased.AllowedIPs {
			peer.AllowedIPs = append(peer.AllowedIPs, prefix.Masked())
			problems = append(problems, checkPrefix(prefix, prefix.String()))
		}
		m.Peers = append(m.Peers, peer)
	}
	if err := errors.Join(append(problems, m.addHubs(lease))...); err != nil {
		return nil, err
	}
	return m, errors.Join(m.checkPeers(func(i int) string { return fmt.Sprint("peer ", i+1) })...)
}
