package hubfake

import (
	"maps"
	"net"
	"slices"
	"sync"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

// Device is a WireGuard link that is only a table of peers. The zero value has none.
type Device struct {
	mu    sync.Mutex
	peers map[wgtypes.Key]wgtypes.Peer
	err   error
	// reads counts the calls of Peers, and written the peers that Change was given.
	reads, written int
}

// SetError makes every call fail, or with nil work again.
func (d *Device) SetError(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.err = err
}

// Counts returns how often all peers were read, and how many peers were written.
func (d *Device) Counts() (reads, written int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.reads, d.written
}

// Peers implements link.Device.
func (d *Device) Peers() ([]wgtypes.Peer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return nil, d.err
	}
	d.reads++
	return slices.Collect(maps.Values(d.peers)), nil
}

// Change implements link.Device.
func (d *Device) Change(changes []wgtypes.PeerConfig) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return d.err
	}
	for _, change := range changes {
		d.written++
		if change.Remove {
			delete(d.peers, change.PublicKey)
			continue
		}
		d.editLocked(change.PublicKey, func(peer *wgtypes.Peer) { configure(peer, change) })
	}
	return nil
}

func configure(peer *wgtypes.Peer, change wgtypes.PeerConfig) {
	if change.ReplaceAllowedIPs {
		peer.AllowedIPs = nil
	}
	for _, allowed := range change.AllowedIPs {
		same := func(have net.IPNet) bool { return have.String() == allowed.String() }
		if !slices.ContainsFunc(peer.AllowedIPs, same) {
			peer.AllowedIPs = append(slices.Clone(peer.AllowedIPs), allowed)
		}
	}
	if change.Endpoint != nil {
		peer.Endpoint = change.Endpoint
	}
	if change.PersistentKeepaliveInterval != nil {
		peer.PersistentKeepaliveInterval = *change.PersistentKeepaliveInterval
	}
}

// Edit changes a peer as traffic or the operator would. It adds the peer if the link lacks it.
func (d *Device) Edit(key wgtypes.Key, change func(*wgtypes.Peer)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.editLocked(key, change)
}

func (d *Device) editLocked(key wgtypes.Key, change func(*wgtypes.Peer)) {
	if d.peers == nil {
		d.peers = map[wgtypes.Key]wgtypes.Peer{}
	}
	peer := d.peers[key]
	peer.PublicKey = key
	change(&peer)
	d.peers[key] = peer
}

// Flush removes all peers, as a restart of wg-quick would.
func (d *Device) Flush() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.peers)
}

// Peer returns false if the link has no peer with this key.
func (d *Device) Peer(key wgtypes.Key) (wgtypes.Peer, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	peer, found := d.peers[key]
	return peer, found
}

// Keys returns those of all peers, in no order.
func (d *Device) Keys() []wgtypes.Key {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.peers))
}
