package netmap

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

// dropOverriddenPrefixes leaves each prefix with one peer. As in WireGuard, a prefix that is given twice belongs to the
// later peer.
func dropOverriddenPrefixes(peers []Peer) {
	owners := map[netip.Prefix]int{}
	for i, peer := range peers {
		for _, prefix := range peer.AllowedIPs {
			owners[prefix] = i
		}
	}
	for i, peer := range peers {
		peers[i].AllowedIPs = slices.DeleteFunc(peer.AllowedIPs, func(p netip.Prefix) bool { return owners[p] != i })
	}
}

// checkPeers returns each peer's conflicts with the rest of the link. place says where the peer at an index was given.
func checkPeers(m NetMap, place func(index int) string) []error {
	var problems []error
	add := func(index int, err error) { problems = append(problems, fmt.Errorf("%s: %w", place(index), err)) }

	ownKey := m.PublicKey()
	indexes := map[wgtypes.Key]int{}
	for i, peer := range m.Peers {
		earlier, repeated := indexes[peer.PublicKey]
		switch {
		case peer.PublicKey == ownKey:
			add(i, errors.New("this [Peer] has this machine's own public key; give the server's"))
		case repeated && peer.PublicKey != (wgtypes.Key{}): // A key that is missing has been reported already.
			add(i, fmt.Errorf("this [Peer] has the same PublicKey as the one at %s; merge them", place(earlier)))
		}
		indexes[peer.PublicKey] = i
	}

	checkLoop := m.LoopCheck()
	for i, peer := range m.Peers {
		endpoint, err := netip.ParseAddrPort(peer.Endpoint)
		if err != nil { // A name is checked when it is looked up.
			continue
		}
		if err := checkLoop(endpoint.Addr()); err != nil {
			add(i, err)
		}
	}
	return problems
}
