package netmap

import (
	"bytes"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// staleAfter is when a working peer has certainly shaken hands again: WireGuard
// rekeys after 120 s, and this leaves room for three attempts of 5 s.
const staleAfter = 135 * time.Second

// mainTable is Linux's usual routing table.
const mainTable = 254

// Route sends a range into the link.
type Route struct {
	To    netip.Prefix
	Table int
}

// Link is a link as the kernel and WireGuard report it. The zero value is a link that does not exist.
type Link struct {
	Index, MTU          int
	Ours, Userspace, Up bool
	Addresses           []netip.Prefix
	Routes              []Route // only those that we added
	Device              wgtypes.Device
}

// LinkDiff is what must change outside WireGuard itself.
type LinkDiff struct {
	MTU                         int // 0 leaves it.
	SetUp                       bool
	DropAddresses, AddAddresses []netip.Prefix
	DropRoutes, AddRoutes       []Route
}

// DiffLink compares MTU, addresses and routes.
func DiffLink(want NetMap, have Link) LinkDiff {
	routes := want.Routes()
	diff := LinkDiff{
		SetUp:         !have.Up,
		DropAddresses: missing(have.Addresses, want.Addresses),
		AddAddresses:  missing(want.Addresses, have.Addresses),
		DropRoutes:    missing(have.Routes, routes),
		AddRoutes:     missing(routes, have.Routes),
	}
	if have.Index != 0 && have.MTU != want.MTU { // A new link is created with it.
		diff.MTU = want.MTU
	}
	return diff
}

// missing returns the items of from that are not in other.
func missing[T comparable](from, other []T) []T {
	return slices.DeleteFunc(slices.Clone(from), sets.New(other...).Has)
}

// Describe returns a line for each change to the link of this name.
func (d LinkDiff) Describe(name string) (lines []string) {
	if d.MTU != 0 {
		lines = append(lines, fmt.Sprintf("set the MTU of %s to %d", name, d.MTU))
	}
	for _, address := range d.DropAddresses {
		lines = append(lines, fmt.Sprintf("remove address %s from %s", address, name))
	}
	for _, address := range d.AddAddresses {
		lines = append(lines, fmt.Sprintf("add address %s to %s", address, name))
	}
	if d.SetUp {
		lines = append(lines, "bring "+name+" up")
	}
	for _, route := range d.DropRoutes {
		lines = append(lines, fmt.Sprintf("remove route %s from %s", route.To, name))
	}
	for _, route := range d.AddRoutes {
		lines = append(lines, fmt.Sprintf("route %s through %s", route.To, name))
	}
	return lines
}

// WantsEndpoint reports whether a peer's configured endpoint should be looked up and set.
// While handshakes succeed it is left alone, since the peer may have roamed.
func WantsEndpoint(have *wgtypes.Peer, edited bool, now time.Time) bool {
	return have == nil || have.Endpoint == nil || edited || now.Sub(have.LastHandshakeTime).Abs() > staleAfter
}

// Endpoints are where peers are called, once their names have been looked up.
type Endpoints map[wgtypes.Key]netip.AddrPort

// DiffDevice returns the smallest change to keys and peers, and a line for each part of it.
// It never replaces all peers, which would end their sessions. Only peers in endpoints get an endpoint.
func DiffDevice(want NetMap, have wgtypes.Device, endpoints Endpoints) (change wgtypes.Config, lines []string) {
	// Public keys are compared because WireGuard clamps the private key that it is given.
	if key := revealKey(want.PrivateKey); have.PublicKey != key.PublicKey() {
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
		delete(existing, peer.PublicKey)
		update, changed := DiffPeer(peer, old, endpoints[peer.PublicKey])
		if !changed {
			continue
		}
		change.Peers = append(change.Peers, update)
		line := "update peer " + peer.PublicKey.String()
		if old == nil {
			line = "add peer " + peer.PublicKey.String()
		}
		if update.Endpoint != nil {
			line += " at " + update.Endpoint.String()
		}
		lines = append(lines, line)
	}
	maps.DeleteFunc(existing, func(_ wgtypes.Key, peer *wgtypes.Peer) bool {
		return want.KeepDirect && IsDirect(*peer)
	})
	inOrder := func(a, b wgtypes.Key) int { return bytes.Compare(a[:], b[:]) }
	for _, key := range slices.SortedFunc(maps.Keys(existing), inOrder) {
		change.Peers = append(change.Peers, wgtypes.PeerConfig{PublicKey: key, Remove: true})
		lines = append(lines, "remove peer "+key.String())
	}
	return change, lines
}

// DiffPeer compares one peer. A nil have is a peer that the link lacks.
func DiffPeer(want Peer, have *wgtypes.Peer, endpoint netip.AddrPort) (update wgtypes.PeerConfig, changed bool) {
	update.PublicKey = want.PublicKey
	if have == nil {
		have, changed = &wgtypes.Peer{}, true
	}
	if key := revealKey(want.PresharedKey); have.PresharedKey != key {
		update.PresharedKey, changed = &key, true
	}
	if have.PersistentKeepaliveInterval != want.Keepalive {
		update.PersistentKeepaliveInterval, changed = &want.Keepalive, true
	}
	if endpoint.IsValid() && endpoint != netdump.AddrPort(have.Endpoint) {
		update.Endpoint, changed = net.UDPAddrFromAddrPort(endpoint), true
	}
	allowed := make([]netip.Prefix, len(have.AllowedIPs))
	for i := range have.AllowedIPs {
		allowed[i] = netdump.Prefix(&have.AllowedIPs[i])
	}
	add := missing(want.AllowedIPs, allowed)
	if len(missing(allowed, want.AllowedIPs)) > 0 {
		update.ReplaceAllowedIPs, add = true, want.AllowedIPs
	}
	for _, prefix := range add {
		update.AllowedIPs = append(update.AllowedIPs, *netdump.IPNet(prefix))
	}
	return update, changed || update.ReplaceAllowedIPs || len(add) > 0
}

// PeersByKey indexes a device's peers.
func PeersByKey(device wgtypes.Device) map[wgtypes.Key]*wgtypes.Peer {
	peers := make(map[wgtypes.Key]*wgtypes.Peer, len(device.Peers))
	for i := range device.Peers {
		peers[device.Peers[i].PublicKey] = &device.Peers[i]
	}
	return peers
}
