package link

import (
	"net/netip"
	"slices"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/netmap"
)

// peerWriter changes the link's peers, and remembers what it has made them. It is not safe for concurrent use.
type peerWriter struct {
	link Link
	// applied are the records that the peers were last made to match.
	applied registry.Records
	// hubEndpoints has an entry for each other hub's peer: the endpoint, as the roster names it, that the peer was
	// given.
	hubEndpoints map[wgtypes.Key]string
	// foreign are the allowed IPs that the operator's peers had at the last sync.
	foreign map[netip.Prefix]bool
}

func removal(key wgtypes.Key) wgtypes.PeerConfig {
	return wgtypes.PeerConfig{PublicKey: key, Remove: true}
}

// placement adds a peer, or gives an existing one exactly its addresses. It leaves the peer's session alone.
func placement(peer Peer) wgtypes.PeerConfig {
	change := wgtypes.PeerConfig{PublicKey: peer.PublicKey, ReplaceAllowedIPs: true}
	for _, allowed := range peer.AllowedIPs {
		change.AllowedIPs = append(change.AllowedIPs, *netdump.IPNet(allowed))
	}
	return change
}

// takesForeignAddress reports whether giving a peer its addresses would take one from a peer of the operator's.
func (w *peerWriter) takesForeignAddress(peer Peer) bool {
	return slices.ContainsFunc(peer.AllowedIPs, func(allowed netip.Prefix) bool { return w.foreign[allowed] })
}

// update applies the changes of workers and people since the applied records, without reading the link. It also writes
// the peers with the keys in rewrite. It changes nothing, and returns false, if only a sync can tell what is right.
func (w *peerWriter) update(records registry.Records, rewrite map[string]bool) (done bool, _ error) {
	keys := changedKeys(w.applied, records)
	for key := range rewrite {
		keys[key] = true
	}

	var changes []wgtypes.PeerConfig
	for key := range keys {
		peer, wanted := wantedPeer(records, key, w.link.network)
		if !wanted {
			changes = append(changes, removal(parseKey(key)))
			continue
		}
		old, existed := wantedPeer(w.applied, key, w.link.network)
		if existed && old.Address == peer.Address && !rewrite[key] {
			continue
		}
		if w.takesForeignAddress(peer) { // The operator may have removed that peer since the last sync.
			return false, nil
		}
		changes = append(changes, placement(peer))
	}
	if err := w.link.change(changes); err != nil {
		return false, err
	}
	w.applied = records
	return true, nil
}

// remove takes peers off the link, whatever the records say.
func (w *peerWriter) remove(publicKeys []string) error {
	var changes []wgtypes.PeerConfig
	for _, key := range publicKeys {
		changes = append(changes, removal(parseKey(key)))
	}
	return w.link.change(changes)
}

// addressBook has the result of looking up the names in hubs' endpoints. A lookup that has failed gives the zero value.
type addressBook map[string]netip.AddrPort

// syncResult is what a sync leaves for others to do.
type syncResult struct {
	// restored are the workers that the link lacked, and now has at their last endpoints.
	restored []netip.Addr
	// blocked are the peers whose addresses the operator has given to peers of their own.
	blocked []Peer
	// unresolved are the hubs whose endpoints are due to be set, and are not in the address book.
	unresolved []Peer
}

// sync reads the link, and makes all its peers match the records and the roster.
func (w *peerWriter) sync(records registry.Records, roster []registry.Hub, book addressBook) (syncResult, error) {
	peers, err := w.link.Peers()
	if err != nil {
		return syncResult{}, err
	}
	wanted := WantedPeers(records, roster, w.link.network)
	changes := w.removeUnwanted(peers, wanted, records)

	var result syncResult
	hubEndpoints := map[wgtypes.Key]string{}
	have := netmap.PeersByKey(wgtypes.Device{Peers: peers})
	for key, peer := range wanted {
		var endpoint netip.AddrPort
		switch {
		case peer.Endpoint != "":
			var resolved bool
			endpoint, hubEndpoints[key], resolved = w.hubEndpoint(peer, have[key], book)
			if !resolved {
				result.unresolved = append(result.unresolved, peer)
				continue // Without an endpoint its first handshake would fail, and the next comes only after 5 s.
			}
		case w.takesForeignAddress(peer):
			result.blocked = append(result.blocked, peer)
			continue
		case have[key] == nil && peer.LastSeen.IsValid():
			endpoint = peer.LastSeen
			result.restored = append(result.restored, peer.Address)
		}
		if change, differs := netmap.DiffPeer(peer.Peer, have[key], endpoint); differs {
			changes = append(changes, change)
		}
	}

	if err := w.link.change(changes); err != nil {
		return syncResult{}, err
	}
	w.applied = records
	w.hubEndpoints = hubEndpoints
	return result, nil
}

// removeUnwanted returns the removals of the hub's own peers that should be gone, and notes the operator's peers.
func (w *peerWriter) removeUnwanted(peers []wgtypes.Peer, wanted map[wgtypes.Key]Peer,
	records registry.Records) []wgtypes.PeerConfig {
	var changes []wgtypes.PeerConfig
	w.foreign = map[netip.Prefix]bool{}
	for _, peer := range peers {
		if _, stays := wanted[peer.PublicKey]; stays {
			continue
		}
		if w.owns(peer.PublicKey, records) {
			changes = append(changes, removal(peer.PublicKey))
			continue
		}
		for _, allowed := range allowedIPs(peer) {
			w.foreign[allowed] = true
		}
	}
	return changes
}

// owns reports whether the hub may remove a peer. On an adopted link, a peer is the hub's only if the records have its
// key, or had it when the peers were last written.
func (w *peerWriter) owns(key wgtypes.Key, records registry.Records) bool {
	if !w.link.adopted {
		return true
	}
	_, wasHub := w.hubEndpoints[key]
	return wasHub || records.HasWireGuardKey(key.String()) || w.applied.HasWireGuardKey(key.String())
}

// hubEndpoint returns the endpoint to set on another hub's peer, which is zero to leave it alone, and the roster's
// endpoint that the peer then counts as having. It returns false if a name has to be looked up first.
func (w *peerWriter) hubEndpoint(hub Peer, have *wgtypes.Peer, book addressBook) (
	endpoint netip.AddrPort, given string, resolved bool) {
	given, known := w.hubEndpoints[hub.PublicKey]
	if !known {
		given = hub.Endpoint
	}
	if !netmap.WantsEndpoint(have, given != hub.Endpoint, time.Now()) {
		return netip.AddrPort{}, given, true
	}
	if literal, err := netip.ParseAddrPort(hub.Endpoint); err == nil {
		return literal, hub.Endpoint, true
	}
	endpoint, resolved = book[hub.Endpoint]
	if endpoint.IsValid() {
		given = hub.Endpoint
	}
	return endpoint, given, resolved
}
