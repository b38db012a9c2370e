package wireguard

import (
	"bytes"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// staleAfter is when a working peer has certainly shaken hands again: WireGuard
// rekeys after 120 s, and this leaves room for three attempts of 5 s.
const staleAfter = 135 * time.Second

type route struct {
	to    netip.Prefix
	table int
}

// observed is a link as the kernel and WireGuard report it. The zero value is a link that does not exist.
type observed struct {
	index     int
	ours      bool
	userspace bool
	up        bool
	mtu       int
	addresses []netip.Prefix
	routes    []route // only those that we added
	device    wgtypes.Device
}

// linkDiff is what must change outside WireGuard itself.
type linkDiff struct {
	mtu                         int // 0 leaves it.
	setUp                       bool
	dropAddresses, addAddresses []netip.Prefix
	dropRoutes, addRoutes       []route
}

func diffLink(want *Config, have observed) linkDiff {
	routes := want.routes()
	diff := linkDiff{
		setUp:         !have.up,
		dropAddresses: missing(have.addresses, want.addresses),
		addAddresses:  missing(want.addresses, have.addresses),
		dropRoutes:    missing(have.routes, routes),
		addRoutes:     missing(routes, have.routes),
	}
	if have.index != 0 && have.mtu != want.MTU { // A new link is created with it.
		diff.mtu = want.MTU
	}
	return diff
}

// missing returns the items of from that are not in other.
func missing[T comparable](from, other []T) []T {
	present := make(map[T]bool, len(other))
	for _, item := range other {
		present[item] = true
	}
	return slices.DeleteFunc(slices.Clone(from), func(item T) bool { return present[item] })
}

func (d linkDiff) describe(name string) []string {
	var lines []string
	if d.mtu != 0 {
		lines = append(lines, fmt.Sprintf("set the MTU of %s to %d", name, d.mtu))
	}
	for _, address := range d.dropAddresses {
		lines = append(lines, fmt.Sprintf("remove address %s from %s", address, name))
	}
	for _, address := range d.addAddresses {
		lines = append(lines, fmt.Sprintf("add address %s to %s", address, name))
	}
	if d.setUp {
		lines = append(lines, "bring "+name+" up")
	}
	for _, route := range d.dropRoutes {
		lines = append(lines, fmt.Sprintf("remove route %s from %s", route.to, name))
	}
	for _, route := range d.addRoutes {
		lines = append(lines, fmt.Sprintf("route %s through %s", route.to, name))
	}
	return lines
}

// wantsEndpoint reports whether a peer's configured endpoint should be looked up and set.
// While handshakes succeed it is left alone, since the peer may have roamed.
func wantsEndpoint(have *wgtypes.Peer, edited bool, now time.Time) bool {
	return have == nil || have.Endpoint == nil || edited || now.Sub(have.LastHandshakeTime).Abs() > staleAfter
}

// diffDevice returns the smallest change to keys and peers, and a line for each part of it.
// It never replaces all peers, which would end their sessions. Only peers in endpoints get an endpoint.
func diffDevice(want *Config, have wgtypes.Device, endpoints map[wgtypes.Key]netip.AddrPort) (wgtypes.Config, []string) {
	var change wgtypes.Config
	var lines []string
	// Public keys are compared because WireGuard clamps the private key that it is given.
	if key := revealKey(want.privateKey); have.PublicKey != key.PublicKey() {
		change.PrivateKey = &key
		lines = append(lines, fmt.Sprintf("set the private key (public key %s)", key.PublicKey()))
	}
	if want.listenPort != 0 && have.ListenPort != want.listenPort {
		change.ListenPort = &want.listenPort
		lines = append(lines, fmt.Sprintf("listen on UDP %d", want.listenPort))
	}
	if have.FirewallMark != want.fwMark {
		change.FirewallMark = &want.fwMark
		lines = append(lines, fmt.Sprintf("set the firewall mark to %#x", want.fwMark))
	}

	if want.keepPeers {
		return change, lines
	}

	existing := peersByKey(have)
	for _, peer := range want.peers {
		old := existing[peer.publicKey]
		delete(existing, peer.publicKey)
		update, changed := diffPeer(peer, old, endpoints[peer.publicKey])
		if !changed {
			continue
		}
		change.Peers = append(change.Peers, update)
		line := "update peer " + peer.publicKey.String()
		if old == nil {
			line = "add peer " + peer.publicKey.String()
		}
		if update.Endpoint != nil {
			line += " at " + update.Endpoint.String()
		}
		lines = append(lines, line)
	}
	for _, key := range slices.SortedFunc(maps.Keys(existing), func(a, b wgtypes.Key) int { return bytes.Compare(a[:], b[:]) }) {
		change.Peers = append(change.Peers, wgtypes.PeerConfig{PublicKey: key, Remove: true})
		lines = append(lines, "remove peer "+key.String())
	}
	return change, lines
}

func diffPeer(want peer, have *wgtypes.Peer, endpoint netip.AddrPort) (update wgtypes.PeerConfig, changed bool) {
	update.PublicKey = want.publicKey
	if have == nil {
		have, changed = &wgtypes.Peer{}, true
	}
	if key := revealKey(want.presharedKey); have.PresharedKey != key {
		update.PresharedKey, changed = &key, true
	}
	if have.PersistentKeepaliveInterval != want.keepalive {
		update.PersistentKeepaliveInterval, changed = &want.keepalive, true
	}
	if endpoint.IsValid() && endpoint != addrPort(have.Endpoint) {
		update.Endpoint, changed = net.UDPAddrFromAddrPort(endpoint), true
	}
	allowed := make([]netip.Prefix, len(have.AllowedIPs))
	for i := range have.AllowedIPs {
		allowed[i] = netdump.Prefix(&have.AllowedIPs[i])
	}
	add := missing(want.allowedIPs, allowed)
	if len(missing(allowed, want.allowedIPs)) > 0 {
		update.ReplaceAllowedIPs, add = true, want.allowedIPs
	}
	for _, prefix := range add {
		update.AllowedIPs = append(update.AllowedIPs, *netdump.IPNet(prefix))
	}
	return update, changed || update.ReplaceAllowedIPs || len(add) > 0
}

func peersByKey(device wgtypes.Device) map[wgtypes.Key]*wgtypes.Peer {
	peers := make(map[wgtypes.Key]*wgtypes.Peer, len(device.Peers))
	for i := range device.Peers {
		peers[device.Peers[i].PublicKey] = &device.Peers[i]
	}
	return peers
}

func addrPort(addr *net.UDPAddr) netip.AddrPort {
	endpoint := addr.AddrPort()
	return netip.AddrPortFrom(endpoint.Addr().Unmap(), endpoint.Port())
}
