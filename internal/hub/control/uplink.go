package control

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	probeTimeout = 2 * time.Second
	// probedRouters is how many workers' last addresses are tried in a round.
	probedRouters = 3
)

// Uplink gathers the evidence that the hub can be reached, round by round.
type Uplink struct {
	targets []string
	log     *slog.Logger
	reach   atomic.Int32
	// doubted belongs to the rounds.
	doubted bool
}

// Reached notes that something has arrived from addr.
func (u *Uplink) Reached(addr netip.Addr) {
	reach := int32(registry.ReachOf(addr))
	for old := u.reach.Load(); old < reach && !u.reach.CompareAndSwap(old, reach); {
		old = u.reach.Load()
	}
}

// Connected notes a TCP connection, unless that is from this machine to itself.
func (u *Uplink) Connected(conn net.Conn) { u.Reached(farEnd(conn)) }

func addrOf(addr net.Addr) netip.Addr {
	tcp, _ := addr.(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap()
}

func farEnd(conn net.Conn) netip.Addr {
	if remote := addrOf(conn.RemoteAddr()); remote != addrOf(conn.LocalAddr()) {
		return remote
	}
	return netip.Addr{}
}

// take returns the evidence since it was last called.
func (u *Uplink) take() registry.Reach {
	return registry.Reach(u.reach.Swap(int32(registry.Unreached)))
}

// confirm returns reach, or more if the leases at stake need more and a probe shows it.
// After a scale to zero no worker is left to be heard, so the hub has to ask somebody else.
func (u *Uplink) confirm(ctx context.Context, reach registry.Reach, atStake []registry.Lease) registry.Reach {
	needed, targets := reach, slices.Clone(u.targets)
	for _, l := range atStake {
		if l.Distance() <= reach {
			continue
		}
		needed = max(needed, l.Distance())
		router := netip.AddrPortFrom(l.LastSeenAt(), protocol.DefaultPort) // It may be there yet, and refuse.
		if router.IsValid() && len(targets) < len(u.targets)+probedRouters &&
			!slices.Contains(targets, router.String()) {
			targets = append(targets, router.String())
		}
	}
	if needed > reach {
		reach = max(reach, probe(ctx, targets, needed))
	}
	if doubted := reach < needed; doubted != u.doubted && len(atStake) > 0 && ctx.Err() == nil {
		u.doubted = doubted
		if doubted {
			u.log.Warn("the hub may have no uplink, so it counts no silence", "asked", strings.Join(targets, " "))
		} else {
			u.log.Info("the hub has its uplink, and counts silence again")
		}
	}
	return reach
}

// probe opens a TCP connection to each target, and sends nothing. It returns once one has shown enough.
func probe(ctx context.Context, targets []string, enough registry.Reach) (reach registry.Reach) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	answers := make(chan netip.Addr, len(targets))
	for _, target := range targets {
		go func() { answers <- knock(ctx, target) }()
	}
	for i := 0; i < len(targets) && reach < enough; i++ {
		reach = max(reach, registry.ReachOf(<-answers))
	}
	return reach
}

// knock returns the address that has accepted or refused a connection, or the zero Addr if none has.
func knock(ctx context.Context, target string) netip.Addr {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err == nil {
		defer conn.Close()
		return farEnd(conn)
	}
	failure, ok := errors.AsType[*net.OpError](err)
	if !ok || !errors.Is(err, unix.ECONNREFUSED) || netdump.IsLocal(addrOf(failure.Addr)) {
		return netip.Addr{}
	}
	return addrOf(failure.Addr)
}
