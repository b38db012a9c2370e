// Package direct lets workers send to each other without the hub, wherever that works. See docs/direct-paths.md.
package direct

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/relay"
)

const (
	// maxProbed bounds the probes of a worker that talks to very many.
	maxProbed = 64
	// checkEvery is how often the table's rules are counted, and syncEvery how often the peers are compared.
	checkEvery = 5 * time.Second
	syncEvery  = 30 * time.Second
)

// Config is an enrolled worker's place on the tunnel.
type Config struct {
	Root      host.Root
	Interface string
	Address   netip.Addr
	PublicKey wgtypes.Key
	MTU       int
	On        bool
	// Cluster are the ranges of the tunnel, the pods and the services, in which no endpoint can be.
	Cluster []netip.Prefix
}

// Hubs ties the request for the list to the rest of the service.
type Hubs struct {
	Relay *relay.Keeper
	// Rejoin asks for a new attempt, when the lease is outdated.
	Rejoin func(why string)
	polled atomic.Pointer[string]
}

// Polled returns the address at which a hub last answered that request, or "".
func (h *Hubs) Polled() string { return *cmp.Or(h.polled.Load(), new(string)) }

// worker is this machine's end of all paths.
type worker struct {
	Config
	sink   progress.Sink
	echoes pathprobe.Echoes
	hubs   *Hubs
	// tour belongs to the goroutine that follows the list.
	tour tour

	// mu guards the rest, and the kernel's table and peers.
	mu sync.Mutex
	list
	table firewall.Swap
	// tableErr says why there is no table, though there should be one.
	tableErr        error
	checked, synced time.Time
	probed          map[netip.Addr]*path
	warned          progress.Repeats
}

// Run keeps the paths until ctx ends. It leaves table and peers in place, so that others lose nothing at a restart.
// Its request for the list is the one that a worker always has open, so it also hears when the lease is outdated.
func Run(ctx context.Context, cfg Config, provider cloud.Provider, sink progress.Sink, hubs *Hubs) {
	echoes, err := pathprobe.OpenEchoes()
	if err != nil {
		sink.Warn("no direct paths, since they cannot be probed: %v", err)
		return
	}
	w := &worker{
		Config: cfg, sink: sink, echoes: echoes, hubs: hubs,
		list:  list{confirmed: time.Now()}, // What the last run has left in the kernel lapses as a list does.
		table: firewall.Swap{Tunnel: cfg.Interface, Own: cfg.Address},
	}
	defer w.locked(func(time.Time) { w.table.Close() })
	var work sync.WaitGroup
	defer work.Wait()
	defer echoes.Close()
	work.Go(func() { echoes.Receive(w.heard) })
	work.Go(func() { w.serve(ctx) })
	if !retry.Sleep(ctx, probeEvery) { // A boot has better uses for this moment.
		return
	}
	if !cfg.On {
		w.locked(w.forget)
	}
	work.Go(func() { w.follow(ctx, provider) })
	for ticks := time.Tick(probeEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			w.locked(w.tick)
		}
	}
}

func (w *worker) locked(work func(now time.Time)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	work(time.Now())
}

func (w *worker) heard(a pathprobe.Answer) {
	w.locked(func(now time.Time) {
		if p := w.paths[a.From]; p != nil {
			p.heard(a, now, w.MTU)
		}
	})
}

// enabled reports whether the settings and the hub allow direct paths now.
func (w *worker) enabled() bool { return w.On && w.paths != nil && !w.hubOff }

// forget ends all direct paths, until the hub gives a list again.
func (w *worker) forget(now time.Time) {
	w.list = list{}
	w.sync(now)
}

func (w *worker) tick(now time.Time) {
	if w.lapsed(now) {
		if w.enabled() {
			w.sink.Warn("the hub has not answered for %s, so direct paths are closed until it does", protocol.PeersLife)
		}
		w.forget(now)
	}
	if !w.enabled() {
		return
	}
	if now.Sub(w.synced) > syncEvery {
		w.sync(now)
	}
	if w.tableErr != nil {
		return
	}
	busy, err := w.table.Busy()
	if now.Sub(w.checked) > checkEvery && err == nil {
		w.checked = now
		if !w.table.Whole() {
			err = errors.New("rules are missing")
		}
	}
	if err != nil {
		w.sink.Changed("repair: make the nftables table " + firewall.SwapTable)
		w.sync(now)
		return
	}
	w.probe(now, busy)
}

// probe calls and probes the workers that have traffic, and no others.
func (w *worker) probe(now time.Time, busy []netip.Addr) {
	next := make(map[netip.Addr]*path, len(w.probed))
	for _, addr := range busy { // Those that have a place keep it.
		if p := w.probed[addr]; p != nil && p == w.paths[addr] && w.usable(p) {
			next[addr] = p
		}
	}
	for _, addr := range busy {
		if p := w.paths[addr]; p != nil && next[addr] == nil && len(next) < maxProbed && w.usable(p) {
			p.wake(now)
			next[addr] = p
		}
	}
	var calling, silent []*path
	for addr, p := range w.probed {
		p.probed = next[addr] == p
		if !p.probed && !p.answers(now) && w.paths[addr] == p && w.usable(p) {
			silent = append(silent, p)
		}
	}
	for _, p := range next {
		if p.due(now) {
			calling = append(calling, p)
		}
	}
	w.probed = next
	w.trouble(w.call(now, calling, silent))
	for addr, p := range next {
		w.echoes.Send(addr, pathprobe.Direct, p.probeSize(now, w.MTU))
	}
}

func (w *worker) trouble(err error) {
	if err != nil {
		w.warned.Tell(err.Error(), func(why string) { w.sink.Warn("direct paths: %s", why) })
	}
}
