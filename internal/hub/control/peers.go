package control

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/progress"
)

// handshakeGap keeps a burst of joins from starting its handshakes at once. From 128
// queued, WireGuard demands cookies, and nearly all of them then wait 5 s.
const handshakeGap = 2 * time.Millisecond

// Peers keeps one peer for each lease, and for each person's machine.
type Peers struct {
	own     registry.Pool
	adopted bool
	store   store.Store
	device  Device
	members *members
	uplink  *Uplink
	hubs    *Hubs
	pacer   *rate.Limiter
	// These belong to Sync. called has the endpoint that each other hub's peer was given.
	called map[wgtypes.Key]string
	lost   progress.Repeats
}

func linkDown(err error) error {
	return unavailable(err, "the hub's end of the tunnel is down", "see on the hub: journalctl -u wgjoin-hub")
}

func keyOf(publicKey string) wgtypes.Key {
	key, _ := wgtypes.ParseKey(publicKey) // It was checked before it was stored.
	return key
}

// HostRanges returns the addresses that go with this one, each as a range.
func (p *Peers) HostRanges(address netip.Addr) (ranges []netip.Prefix) {
	for _, addr := range p.own.Addresses(address) {
		ranges = append(ranges, netip.PrefixFrom(addr, addr.BitLen()))
	}
	return ranges
}

func allowedIPs(peer wgtypes.Peer) (ranges []netip.Prefix) {
	for _, allowed := range peer.AllowedIPs {
		ranges = append(ranges, netdump.Prefix(&allowed))
	}
	return slices.SortedFunc(slices.Values(ranges), netip.Prefix.Compare)
}

// peerAt returns the change that adds a peer at an address, or with the zero Addr removes it.
func (p *Peers) peerAt(publicKey string, address netip.Addr) wgtypes.PeerConfig {
	change := wgtypes.PeerConfig{PublicKey: keyOf(publicKey), Remove: !address.IsValid()}
	if !change.Remove {
		for _, allowed := range p.HostRanges(address) {
			change.AllowedIPs = append(change.AllowedIPs, *netdump.IPNet(allowed))
		}
	}
	return change
}

// change applies changes, and then turns round any that the records have overtaken
// meanwhile. So a peer that is added as its lease ends cannot stay, and no lock is needed.
func (p *Peers) change(changes ...wgtypes.PeerConfig) error {
	if len(changes) == 0 {
		return nil
	}
	if err := p.device.Change(changes); err != nil {
		return linkDown(err)
	}
	var overtaken []wgtypes.PeerConfig
	for _, change := range changes {
		key := change.PublicKey.String()
		if address := p.store.Snapshot().AddressOf(key); address.IsValid() == change.Remove {
			overtaken = append(overtaken, p.peerAt(key, address))
		}
	}
	return p.change(overtaken...)
}

// Add gives a lease its peer. With anew, it removes the peer first, so that WireGuard forgets its handshakes' dates.
func (p *Peers) Add(l registry.Lease, anew bool) error {
	if anew {
		return p.change(p.peerAt(l.WireGuardKey, netip.Addr{}), p.peerAt(l.WireGuardKey, l.Address))
	}
	return p.Follow(l.WireGuardKey)
}

// Follow adds the peer with this key, or removes it, as the records say.
func (p *Peers) Follow(publicKey string) error {
	return p.change(p.peerAt(publicKey, p.store.Snapshot().AddressOf(publicKey)))
}

// Cut removes a peer that the records still have. On an adopted link it would pass for the operator's once they do not.
func (p *Peers) Cut(publicKey string) error {
	return linkDown(p.device.Change([]wgtypes.PeerConfig{p.peerAt(publicKey, netip.Addr{})}))
}

// Handshakes returns the last one of each peer, by its key.
func (p *Peers) Handshakes() map[string]time.Time {
	handshakes := map[string]time.Time{}
	peers, _ := p.device.Peers() // Without the link there are none.
	for _, peer := range peers {
		handshakes[peer.PublicKey.String()] = peer.LastHandshakeTime.UTC()
	}
	return handshakes
}

func (p *Peers) remove(leases ...registry.Lease) error {
	var changes []wgtypes.PeerConfig
	for _, l := range leases {
		changes = append(changes, p.peerAt(l.WireGuardKey, netip.Addr{}))
	}
	return p.change(changes...)
}

// Observe reads the link, and notes each member's traffic, handshake and endpoint.
func (p *Peers) Observe(ctx context.Context) ([]wgtypes.Peer, error) {
	ctx, cancel := context.WithTimeout(ctx, Round) // What the Kubernetes API has no time for waits for the next call.
	defer cancel()
	peers, err := p.device.Peers()
	for _, peer := range peers {
		l, found := p.store.Snapshot().ByPeer(peer.PublicKey.String())
		if !found {
			continue
		}
		at := netdump.AddrPort(peer.Endpoint)
		var moved bool
		m := p.members.change(l, func(m *member) {
			moved = at != m.endpoint
			if m.News(peer.ReceiveBytes) {
				p.uplink.Reached(at.Addr())
			}
			m.Liveness = m.Observe(peer.LastHandshakeTime, peer.ReceiveBytes)
		})
		// A handshake comes every two minutes, so only the first, and one from a new endpoint, is worth a write.
		// Some NATs show each hub another port, so of several hubs only one that sees a change writes.
		if at.IsValid() && (moved && at != l.Endpoint || l.Handshake.IsZero()) {
			note := func(l *registry.Lease) { l.Endpoint, l.Handshake = at, m.Handshake }
			if _, err := store.Amend(ctx, p.store, store.Deferred, l.Key, note); err != nil {
				continue
			}
		}
		if moved {
			p.members.change(l, func(m *member) { m.endpoint = at })
		}
	}
	return peers, linkDown(err)
}

// Prefixes returns the addresses that go with this one, IPv4 first, each with the length of its range.
func (p *Peers) Prefixes(address netip.Addr) (prefixes []netip.Prefix) {
	for family, addr := range p.own.Addresses(address) {
		prefixes = append(prefixes, netip.PrefixFrom(addr, []netip.Prefix{p.own.Own, p.own.Own6}[family].Bits()))
	}
	return prefixes
}

// Handshake returns the last one that was observed of a lease. While another hub hears it, that is as good as now.
func (p *Peers) Handshake(l registry.Lease) time.Time {
	if m := p.members.get(l); !m.Elsewhere {
		return m.Handshake
	}
	return time.Now()
}

// pool returns what can be leased. On an adopted link it looks, since the operator may have added a peer a moment ago.
func (p *Peers) pool() (registry.Pool, error) {
	if !p.adopted {
		return p.own, nil
	}
	peers, err := p.device.Peers()
	return p.poolBeside(peers, p.store.Snapshot()), linkDown(err)
}

func (p *Peers) poolBeside(peers []wgtypes.Peer, records registry.Records) registry.Pool {
	pool := registry.Pool{Own: p.own.Own, Own6: p.own.Own6, Keys: slices.Clone(p.own.Keys)}
	for _, peer := range peers {
		if !records.Holds(peer.PublicKey.String()) && p.adopted {
			pool.Keys = append(pool.Keys, peer.PublicKey.String())
			pool.Ranges = append(pool.Ranges, allowedIPs(peer)...)
		}
	}
	return pool
}

// Sync makes the link match the leases. It returns the members that it brought back at a saved endpoint.
func (p *Peers) Sync(ctx context.Context) (restored []netip.Addr, err error) {
	peers, err := p.Observe(ctx)
	if err != nil {
		return nil, err
	}
	records := p.store.Snapshot()
	foreign, have := p.poolBeside(peers, records).Ranges, netmap.PeersByKey(wgtypes.Device{Peers: peers})
	detours, changes := p.detours(records, have)
	hubsErr := p.syncHubs(ctx, detours, have)
	for key := range have {
		if _, isHub := p.called[key]; isHub {
			continue
		}
		if ours := !p.adopted || records.Holds(key.String()); ours && !records.AddressOf(key.String()).IsValid() {
			changes = append(changes, wgtypes.PeerConfig{PublicKey: key, Remove: true})
		}
	}
	var wanted []registry.Lease
	for _, l := range records.Leases.All() {
		wanted = append(wanted, l)
	}
	for _, person := range records.Peers.All() { // To the link it is a lease with no endpoint.
		wanted = append(wanted, registry.Lease{
			WireGuardKey: person.PublicKey, Member: registry.Member{Address: person.Address},
		})
	}
	for _, l := range wanted {
		change, own := p.peerAt(l.WireGuardKey, l.Address), p.HostRanges(l.Address)
		peer := have[change.PublicKey]
		switch {
		case l.State == registry.Leaving, detours[l.Address].IsValid(),
			peer != nil && slices.Equal(allowedIPs(*peer), own):
			continue
		case slices.ContainsFunc(own, func(r netip.Prefix) bool { return slices.Contains(foreign, r) }):
			// Giving it to ours would take it from theirs.
			const taken = "a peer that is not the hub's has its address"
			_, _ = store.Amend(ctx, p.store, store.Deferred, l.Key, func(l *registry.Lease) { l.Error = taken })
			continue
		case peer == nil && l.Endpoint.IsValid():
			change.Endpoint, restored = net.UDPAddrFromAddrPort(l.Endpoint), append(restored, l.Address)
		}
		change.ReplaceAllowedIPs = true // The link may be from before a restore, with another address for this key.
		changes = append(changes, change)
	}
	return restored, errors.Join(hubsErr, p.change(changes...))
}

// Pace returns when it is the caller's turn to set off a handshake.
func (p *Peers) Pace(ctx context.Context) { _ = p.pacer.Wait(ctx) }

// Call makes idle workers answer.
func (p *Peers) Call(ctx context.Context, addresses []netip.Addr) {
	for _, address := range addresses {
		p.Pace(ctx)
		pathprobe.Nudge(address)
	}
}
