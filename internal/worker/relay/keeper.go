package relay

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// redialAt is the echo at which a hub that has never answered gets a new handshake. The first one may have reached it
// before the news of this worker did, and WireGuard would wait 5 s.
const redialAt = 3

// Keeper holds the choice through all attempts to join. With one hub it does nothing.
type Keeper struct {
	log progress.Sink
	// stop ends the probes. It is nil while there are none, and belongs to the caller of Follow and Close.
	stop func()

	// mu guards the rest.
	mu     sync.Mutex
	choice choice
	name   string
	link   netmap.NetMap
	roster []protocol.Hub
}

// New returns a keeper that tells log of each move.
func New(log progress.Sink) *Keeper { return &Keeper{log: log} }

// Follow takes the link of this name as a lease gives it. The lease is nil in a static join.
func (k *Keeper) Follow(name string, link netmap.NetMap, lease *protocol.Lease) {
	if lease.Several() == nil {
		k.Close()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.name, k.link, k.roster = name, link, lease.Several()
	k.choice.follow(lease.HubAddresses(), OnLink(name, k.roster))
}

// Apply has apply bring the link up, with the range at the relay. It probes the hubs from then on. It must not run
// beside Follow or Close.
func (k *Keeper) Apply(apply func(netmap.NetMap)) {
	k.mu.Lock()
	link, relay := k.link, k.choice.relay
	k.mu.Unlock()
	if !relay.IsValid() {
		apply(link)
		return
	}
	apply(link.RelayingThrough(relay)) // It may wait for DNS, and a move must not wait with it.
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.choice.relay != relay {
		k.move()
	}
	if k.stop == nil {
		k.start()
	}
}

// Close ends the probes.
func (k *Keeper) Close() {
	if k.stop != nil {
		k.stop()
		k.stop = nil
	}
}

// Silent reports whether a hub has stopped answering echoes.
func (k *Keeper) Silent(address netip.Addr) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	h := k.choice.find(address)
	return h != nil && h.silent
}

// SetBehind takes the hubs that have lost the cluster's records.
func (k *Keeper) SetBehind(hubs []netip.Addr) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.choice.behind = slices.Clone(hubs)
}

func (k *Keeper) start() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	k.stop = func() {
		cancel()
		running.Wait()
	}
	echoes, err := pathprobe.OpenEchoes()
	if err != nil {
		k.log.Warn("the hubs cannot be probed, so no other takes over if the relay fails: %v", err)
		return
	}
	running.Go(func() {
		echoes.Receive(func(a pathprobe.Answer) {
			k.mu.Lock()
			defer k.mu.Unlock()
			k.choice.heard(a.From)
		})
	})
	running.Go(func() {
		defer echoes.Close()
		for ticks := time.Tick(tickEvery); ctx.Err() == nil; {
			for _, hub := range k.tick() {
				echoes.Send(hub, pathprobe.ViaHub, pathprobe.LeastSize)
			}
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
}

func (k *Keeper) tick() (due []netip.Addr) {
	k.mu.Lock()
	defer k.mu.Unlock()
	old := k.choice.find(k.choice.relay)
	due = k.choice.tick()
	if k.choice.relay != old.address {
		why := "it comes before " + k.nameOf(old.address)
		if old.silent {
			why = k.nameOf(old.address) + " does not answer"
		} else if slices.Contains(k.choice.behind, old.address) {
			why = k.nameOf(old.address) + " has lost the cluster's records"
		}
		k.move()
		k.log.Changed("relay through the hub " + k.nameOf(k.choice.relay) + ", since " + why)
	}
	for _, h := range k.choice.hubs {
		if h.heard == 0 && h.unanswered == redialAt {
			k.redial(h.address)
		}
	}
	return due
}

func (k *Keeper) nameOf(address netip.Addr) string {
	return k.roster[slices.IndexFunc(k.roster, func(h protocol.Hub) bool { return h.Address == address })].Name
}

func (k *Keeper) move() {
	if err := netdump.ConfigureDevice(k.name, k.link.MoveRelay(k.choice.relay)); err != nil {
		k.log.Warn("cannot move the tunnel's range, which the next repair tries again: %v", err)
	}
}

// redial makes the peer of a hub anew, unless it has had a handshake.
func (k *Keeper) redial(address netip.Addr) {
	peer := k.link.RelayingThrough(k.choice.relay).PeerFor(address)
	device, _ := netdump.Device(k.name) // Without the link there is no peer.
	if old := netmap.PeersByKey(device)[peer.PublicKey]; old != nil && old.LastHandshakeTime.Unix() <= 0 {
		anew, _ := netmap.DiffPeer(peer, nil, netdump.AddrPort(old.Endpoint))
		change := wgtypes.Config{Peers: []wgtypes.PeerConfig{{PublicKey: peer.PublicKey, Remove: true}, anew}}
		_ = netdump.ConfigureDevice(k.name, change) // The repair reports a link that cannot be changed.
	}
}
