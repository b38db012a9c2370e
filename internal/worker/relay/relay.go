// Package relay gives the tunnel's range to the hub that package hubclient has chosen.
package relay

import (
	"net/netip"
	"slices"
	"sync"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
)

// Chooser names the hub that should relay. A *hubclient.Client is one.
type Chooser interface {
	Relay() netip.Addr
}

// Keeper moves the range between the peers of a running link. A move never waits for a change of the whole link, which
// may itself wait for DNS. It is safe for concurrent use.
type Keeper struct {
	chooser Chooser
	log     progress.Sink

	mu   sync.Mutex
	link spec.Link
	// relay is the last choice that was a hub of link's. It is zero in a static join.
	relay netip.Addr
}

// New returns a Keeper that tells log of each move.
func New(chooser Chooser, log progress.Sink) *Keeper { return &Keeper{chooser: chooser, log: log} }

// Planned returns a link's NetMap as a service that started now would apply it.
func Planned(link spec.Link) netmap.NetMap {
	if onLink := hubclient.RelayOnLink(link.Name, link.Roster); onLink.IsValid() {
		return through(link.NetMap, onLink)
	}
	return through(link.NetMap, firstHub(link))
}

func firstHub(link spec.Link) netip.Addr {
	if len(link.Roster) == 0 {
		return netip.Addr{}
	}
	return link.Roster[0].Address
}

// through leaves the NetMap as it is where no hub relays.
func through(netMap netmap.NetMap, relay netip.Addr) netmap.NetMap {
	if !relay.IsValid() {
		return netMap
	}
	return netMap.RelayingThrough(relay)
}

// SetLink takes the link that is wanted from now on, and changes nothing yet.
func (k *Keeper) SetLink(link spec.Link) {
	k.mu.Lock()
	defer k.mu.Unlock()

	k.link = link
	k.relay = firstHub(link)
}

// Apply has apply change the whole link, with the range at the relay. It then makes up for a move that came meanwhile.
func (k *Keeper) Apply(apply func(netmap.NetMap)) {
	k.mu.Lock()
	relay := k.choose()
	wanted := through(k.link.NetMap, relay)
	k.mu.Unlock()

	apply(wanted)

	k.mu.Lock()
	defer k.mu.Unlock()
	if k.choose() != relay {
		k.move()
	}
}

// Moved follows a new choice, which line describes.
func (k *Keeper) Moved(line string) {
	k.mu.Lock()
	defer k.mu.Unlock()

	if k.choose().IsValid() {
		k.move()
		k.log.Changed(line)
	}
}

// choose returns the chosen hub, unless that belongs to a lease which has yet to reach the link.
func (k *Keeper) choose() netip.Addr {
	if chosen := k.chooser.Relay(); slices.Contains(k.link.Roster.Addresses(), chosen) {
		k.relay = chosen
	}
	return k.relay
}

func (k *Keeper) move() {
	if err := netdump.ConfigureDevice(k.link.Name, k.link.NetMap.MoveRelay(k.relay)); err != nil {
		k.log.Warn("cannot move the tunnel's range, which the next repair tries again: %v", err)
	}
}

// Redial makes the peer of a hub anew, unless it has had a handshake.
func (k *Keeper) Redial(hub netip.Addr) {
	k.mu.Lock()
	defer k.mu.Unlock()

	if !slices.Contains(k.link.Roster.Addresses(), hub) {
		return
	}
	peer := through(k.link.NetMap, k.relay).PeerFor(hub)
	device, _ := netdump.Device(k.link.Name) // The repair reports a link that cannot be read or changed.
	old := netmap.PeersByKey(device)[peer.PublicKey]
	if old == nil || old.LastHandshakeTime.Unix() > 0 {
		return
	}

	remove := wgtypes.PeerConfig{PublicKey: peer.PublicKey, Remove: true}
	add, _ := netmap.DiffPeer(peer, nil, netdump.AddrPort(old.Endpoint))
	_ = netdump.ConfigureDevice(k.link.Name, wgtypes.Config{Peers: []wgtypes.PeerConfig{remove, add}})
}
