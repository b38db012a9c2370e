package netmap

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// staleAfter is when a working peer has certainly shaken hands again: WireGuard rekeys after 120 s, and this leaves
// room for three attempts of 5 s.
const staleAfter = 135 * time.Second

// WantsEndpoint reports whether a peer's configured endpoint should be looked up and set. While handshakes succeed, an
// endpoint that was not edited is left alone, since the peer may have roamed.
func WantsEndpoint(have *wgtypes.Peer, edited bool, now time.Time) bool {
	return have == nil || have.Endpoint == nil || edited || now.Sub(have.LastHandshakeTime).Abs() > staleAfter
}

// Endpoints are the peers' addresses, once their names have been looked up.
type Endpoints map[wgtypes.Key]netip.AddrPort

// DiffDevice returns the smallest change to keys and peers, and a line for each part of that change. It never replaces
// all peers, which would end their sessions. Only the peers in endpoints get an endpoint.
func DiffDevice(want NetMap, have wgtypes.Device, endpoints Endpoints) (wgtypes.Config, []string) {
	var change wgtypes.Config
	var lines []string

	// Public keys are compared because WireGuard clamps the private key that it is given.
	key := revealKey(want.PrivateKey)
	if have.PublicKey != key.PublicKey() {
		change.PrivateKey = &key
		lines = append(lines, fmt.Sprintf("set the private key (public key %s)", key.PublicKey()))
	}
	if want.ListenPort != 0 && have.ListenPort != want.ListenPort {
		change.ListenPort = &want.ListenPort
		lines = append(lines, fmt.Sprintf("listen on UDP %d", want.ListenPort))
	}
	if have.FirewallMark != want.FirewallMark {
		change.FirewallMark = &want.FirewallMark
		lines = append(lines, fmt.Sprintf("set the firewall mark to %#x", want.FirewallMark))
	}
	if want.KeepPeers {
		return change, lines
	}

	existing := PeersByKey(have)
	for _, peer := range want.Peers {
		old := existing[peer.PublicKey]
		update, changed := DiffPeer(peer, old, endpoints[peer.PublicKey])
		if changed {
			change.Peers = append(change.Peers, update)
			lines = append(lines, describeUpdate(update, old == nil))
		}
	}
	for _, key := range unwantedPeers(want, have) {
		change.Peers = append(change.Peers, wgtypes.PeerConfig{PublicKey: key, Remove: true})
		lines = append(lines, "remove peer "+key.String())
	}
	return change, lines
}

func describeUpdate(update wgtypes.PeerConfig, isNew bool) string {
	verb := "update"
	if isNew {
		verb = "add"
	}
	line := verb + " peer " + update.PublicKey.String()
	if update.Endpoint != nil {
		line += " at " + update.Endpoint.String()
	}
	return line
}

// unwantedPeers returns the keys of the peers to remove, sorted.
func unwantedPeers(want NetMap, have wgtypes.Device) []wgtypes.Key {
	wanted := make(map[wgtypes.Key]bool, len(want.Peers))
	for _, peer := range want.Peers {
		wanted[peer.PublicKey] = true
	}

	var keys []wgtypes.Key
	for _, peer := range have.Peers {
		leftToCaller := want.KeepDirect && IsDirect(peer)
		if !wanted[peer.PublicKey] && !leftToCaller {
			keys = append(keys, peer.PublicKey)
		}
	}
	slices.SortFunc(keys, func(a, b wgtypes.Key) int { return bytes.Compare(a[:], b[:]) })
	return keys
}

// DiffPeer compares one peer. A nil have is a peer that the link lacks, and a zero endpoint leaves the endpoint alone.
func DiffPeer(want Peer, have *wgtypes.Peer, endpoint netip.AddrPort) (update wgtypes.PeerConfig, changed bool) {
	update.PublicKey = want.PublicKey
	if have == nil {
		have = &wgtypes.Peer{}
		changed = true
	}

	presharedKey := revealKey(want.PresharedKey)
	if have.PresharedKey != presharedKey {
		update.PresharedKey = &presharedKey
		changed = true
	}
	if have.PersistentKeepaliveInterval != want.Keepalive {
		update.PersistentKeepaliveInterval = &want.Keepalive
		changed = true
	}
	if endpoint.IsValid() && endpoint != netdump.AddrPort(have.Endpoint) {
		update.Endpoint = net.UDPAddrFromAddrPort(endpoint)
		changed = true
	}

	// WireGuard can add a single prefix, but drops one only by replacing all of the peer's.
	allowed := fromIPNets(have.AllowedIPs)
	if len(without(allowed, want.AllowedIPs)) > 0 {
		update.ReplaceAllowedIPs = true
		update.AllowedIPs = toIPNets(want.AllowedIPs)
		return update, true
	}
	update.AllowedIPs = toIPNets(without(want.AllowedIPs, allowed))
	return update, changed || len(update.AllowedIPs) > 0
}

// PeersByKey indexes a device's peers.
func PeersByKey(device wgtypes.Device) map[wgtypes.Key]*wgtypes.Peer {
	peers := make(map[wgtypes.Key]*wgtypes.Peer, len(device.Peers))
	for i := range device.Peers {
		peers[device.Peers[i].PublicKey] = &device.Peers[i]
	}
	return peers
}
