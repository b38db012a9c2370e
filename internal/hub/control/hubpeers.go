package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// The link of one of several hubs.

const (
	hubKeepalive = 25 * time.Second
	// lookupLimit keeps a DNS that is down from holding the link up. The other hub may call this one meanwhile.
	lookupLimit = 2 * time.Second
	// followGap is the least time between two comparisons of all records.
	followGap = 250 * time.Millisecond
)

// detours returns, for the address of each worker that does not know this hub, the hub to reach it through. Such a
// worker gets a peer with no address: its first handshake shows that it has learned, even if no record could say so.
func (p *Peers) detours(records registry.Records, have map[wgtypes.Key]*wgtypes.Peer) (
	detours map[netip.Addr]netip.Addr, peers []wgtypes.PeerConfig) {
	roster := records.Roster()
	detours = map[netip.Addr]netip.Addr{}
	for _, l := range records.Leases.All() {
		via := l.Knows.Detour(roster, p.hubs.self)
		if !via.IsValid() || l.State == registry.Leaving {
			continue
		}
		key := keyOf(l.WireGuardKey)
		if have[key] == nil {
			peers = append(peers, wgtypes.PeerConfig{PublicKey: key})
		}
		if have[key] == nil || have[key].LastHandshakeTime.IsZero() {
			detours[l.Address] = via
		}
	}
	return detours, peers
}

// syncHubs gives the link a peer for each other hub, with the addresses of its detours. It belongs to Sync.
func (p *Peers) syncHubs(ctx context.Context, detours map[netip.Addr]netip.Addr,
	have map[wgtypes.Key]*wgtypes.Peer) error {
	var changes []wgtypes.PeerConfig
	var lost error
	before := p.called
	p.called = map[wgtypes.Key]string{}
	for _, hub := range p.hubs.Others() {
		want := netmap.Peer{
			PublicKey: keyOf(hub.PublicKey), AllowedIPs: p.HostRanges(hub.Address), Keepalive: hubKeepalive,
		}
		for worker, via := range detours {
			if via == hub.Address {
				want.AllowedIPs = append(want.AllowedIPs, p.HostRanges(worker)...)
			}
		}
		var endpoint netip.AddrPort
		last, known := before[want.PublicKey]
		if netmap.WantsEndpoint(have[want.PublicKey], known && last != hub.Endpoint, time.Now()) {
			var err error
			endpoint, err = lookUp(ctx, hub.Endpoint)
			if err != nil {
				lost = errors.Join(lost, fmt.Errorf("%s: %w", hub.Name, err))
			}
		}
		p.called[want.PublicKey] = last
		if endpoint.IsValid() || !known {
			p.called[want.PublicKey] = hub.Endpoint
		}
		if change, differs := netmap.DiffPeer(want, have[want.PublicKey], endpoint); differs {
			changes = append(changes, change)
		}
	}
	for key := range before { // On an adopted link, nothing else tells a hub's old key from the operator's peers.
		if _, stays := p.called[key]; !stays {
			changes = append(changes, wgtypes.PeerConfig{PublicKey: key, Remove: true})
		}
	}
	p.lost.Trouble(ctx, lost, func(why string) { p.hubs.log.Warn("cannot look another hub up", "why", why) })
	if len(changes) == 0 {
		return nil
	}
	return linkDown(p.device.Change(changes))
}

func lookUp(ctx context.Context, endpoint string) (netip.AddrPort, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	found, err := resolve.LastGood{}.Endpoints(ctx, endpoint)
	return cmp.Or(found...), err
}

// addressesOf returns what the link must give to the key of each person, and of each worker that knows this hub.
func (p *Peers) addressesOf(records registry.Records) map[string]netip.Addr {
	addresses, roster := make(map[string]netip.Addr, records.Leases.Len()), records.Roster()
	for _, l := range records.Leases.All() {
		if l.State != registry.Leaving && !l.Knows.Detour(roster, p.hubs.self).IsValid() {
			addresses[l.WireGuardKey] = l.Address
		}
	}
	for _, person := range records.Peers.All() {
		addresses[person.PublicKey] = person.Address
	}
	return addresses
}

// FollowOthers gives the link at once what other hubs have granted or ended since these records, until ctx ends.
// A change of the roster is saved at once too, since the next boot needs it before it has etcd.
func (p *Peers) FollowOthers(ctx context.Context, since registry.Records) {
	for before := p.addressesOf(since); retry.Sleep(ctx, followGap); {
		select {
		case <-ctx.Done():
			return
		case <-p.store.Watch(since.Revision):
		}
		records := p.store.Snapshot()
		now := p.addressesOf(records)
		either := maps.Clone(before)
		maps.Copy(either, now)
		var changes []wgtypes.PeerConfig
		for key := range either {
			if before[key] != now[key] {
				changes = append(changes, p.peerAt(key, now[key]))
			}
		}
		if p.change(changes...) == nil { // Else Sync reports the link, and this is tried again.
			before = now
		}
		if !slices.Equal(records.Roster(), since.Roster()) {
			_ = store.Flush(ctx, p.store) // The next one reports a disk that is full.
			signal(p.hubs.wake)
		}
		since = records
	}
}
