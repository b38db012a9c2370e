package hub

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/report"
)

// device is the peers of the hub's link.
type device interface {
	peers() ([]wgtypes.Peer, error)
	change(...wgtypes.PeerConfig) error
}

type link string

// ReadDevice reads a WireGuard link. It needs root.
func ReadDevice(name string) (*wgtypes.Device, error) {
	client, err := wgctrl.New()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.Device(name)
}

func (l link) peers() ([]wgtypes.Peer, error) {
	found, err := ReadDevice(string(l))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", l, err)
	}
	return found.Peers, nil
}

func (l link) change(peers ...wgtypes.PeerConfig) error {
	if len(peers) == 0 {
		return nil
	}
	client, err := wgctrl.New()
	if err != nil {
		return err
	}
	return errors.Join(client.ConfigureDevice(string(l), wgtypes.Config{Peers: peers}), client.Close())
}

func (l lease) publicKey() wgtypes.Key {
	key, _ := wgtypes.ParseKey(l.WireGuardKey) // It was checked at enrolment.
	return key
}

func (l lease) host() netip.Prefix { return netip.PrefixFrom(l.Address, l.Address.BitLen()) }

func (l lease) peer() wgtypes.PeerConfig {
	return wgtypes.PeerConfig{PublicKey: l.publicKey(), AllowedIPs: []net.IPNet{*netdump.IPNet(l.host())}}
}

func (l lease) removal() wgtypes.PeerConfig {
	return wgtypes.PeerConfig{PublicKey: l.publicKey(), Remove: true}
}

// foreignPeers are the operator's own, on an adopted link.
type foreignPeers struct {
	keys   []wgtypes.Key
	ranges []netip.Prefix
}

func (f foreignPeers) hold(addr netip.Addr) bool {
	return slices.ContainsFunc(f.ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// observePeers notes handshakes, endpoints and foreign peers. It returns the changes that would make the link
// match the leases, and the members that those bring back with a saved endpoint. The caller holds mu.
func (h *hub) observePeers() (changes []wgtypes.PeerConfig, restored []netip.Addr, err error) {
	peers, err := h.device.peers()
	if err != nil {
		return nil, nil, err
	}
	unseen := maps.Clone(h.members.byPeer)
	h.foreign = foreignPeers{}
	var incomplete []*member
	for _, peer := range peers {
		m := unseen[peer.PublicKey]
		delete(unseen, peer.PublicKey)
		switch {
		case m == nil && h.config.Adopt:
			h.foreign.keys = append(h.foreign.keys, peer.PublicKey)
			for _, allowed := range peer.AllowedIPs {
				h.foreign.ranges = append(h.foreign.ranges, netdump.Prefix(&allowed))
			}
		case m == nil || m.State == report.Leaving:
			changes = append(changes, wgtypes.PeerConfig{PublicKey: peer.PublicKey, Remove: true})
		default:
			m.observe(peer)
			if !slices.ContainsFunc(peer.AllowedIPs, func(n net.IPNet) bool { return netdump.Prefix(&n) == m.host() }) {
				incomplete = append(incomplete, m)
			}
		}
	}
	for _, m := range unseen {
		incomplete = append(incomplete, m)
	}
	for _, m := range incomplete {
		if m.State == report.Leaving {
			continue
		}
		if slices.Contains(h.foreign.ranges, m.host()) { // Giving it to ours would take it from theirs.
			m.Error = "a peer that is not the hub's has its address"
			continue
		}
		change := m.peer()
		if unseen[change.PublicKey] != nil && m.Endpoint.IsValid() {
			change.Endpoint, restored = net.UDPAddrFromAddrPort(m.Endpoint), append(restored, m.Address)
		}
		changes = append(changes, change)
	}
	return changes, restored, nil
}

func (m *member) observe(peer wgtypes.Peer) {
	m.count(peer.ReceiveBytes)
	if !peer.LastHandshakeTime.IsZero() {
		m.dirty = m.dirty || m.Handshake.IsZero()
		m.Handshake = peer.LastHandshakeTime.UTC()
	}
	if seen := peer.Endpoint.AddrPort(); seen.IsValid() {
		seen = netip.AddrPortFrom(seen.Addr().Unmap(), seen.Port())
		m.dirty, m.Endpoint = m.dirty || seen != m.Endpoint, seen
	}
}

// syncPeers makes the link match the leases, and returns the members that should be called.
func (h *hub) syncPeers() ([]netip.Addr, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	changes, restored, err := h.observePeers()
	if err == nil {
		err = h.device.change(changes...)
	}
	return restored, errors.Join(err, h.flush())
}
