// Package pathprobe finds out whether packets reach a host and come back, with TCP or ICMP echo, and how large they
// may be. All that uses ICMP needs root.
package pathprobe

import (
	"context"
	"net/netip"
	"time"
)

const (
	smallSize = 64
	// With a fifth of all packets lost each way, eight echoes all fail 3 times in 10,000.
	rounds    = 8
	roundTime = 250 * time.Millisecond
	// lastRoundTime lets a slow path or a busy machine answer before the path is called too narrow.
	lastRoundTime = 2 * time.Second
	// WireGuard pads to multiples of 16, so the sizes in between tell nothing more.
	ladderStep = 16
	ladderEnd  = 576
	// A path that fails a jumbo MTU is a plain Ethernet one, so the ladder has no steps above ethernetMTU.
	ethernetMTU = 1500
)

// Largest returns the size of the largest packet, up to mtu bytes, that reached addr and came back. It returns 0 if
// addr answers no echo at all. Closing proven says that other traffic has crossed since the call began, so that
// silence need not be waited out.
func Largest(ctx context.Context, addr netip.Addr, mtu int, proven <-chan struct{}) (int, error) {
	p, err := newPinger(addr)
	if err != nil {
		return 0, err
	}
	defer p.conn.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replies := make(chan int)
	go p.receive(ctx, replies)

	search := sizeSearch{mtu: mtu, send: p.send, replies: replies, proven: proven}
	return search.run(ctx)
}

// sizeSearch is one call of Largest.
type sizeSearch struct {
	mtu     int
	send    func(size int)
	replies <-chan int
	proven  <-chan struct{}

	largest int
}

// run sends a full and a small echo in each round. If only the small one comes back, the last two rounds try all the
// sizes in between.
func (s *sizeSearch) run(ctx context.Context) (int, error) {
	for round := range rounds {
		narrow := s.largest > 0
		sizes := []int{s.mtu, smallSize}
		if narrow && round >= rounds-2 {
			sizes = ladder(s.mtu)
		}
		wait := roundTime
		if narrow && round == rounds-1 {
			wait = lastRoundTime
		}

		for _, size := range sizes {
			s.send(size)
		}
		done, err := s.collect(ctx, wait)
		if err != nil {
			return 0, err
		}
		if done {
			break
		}
	}
	return s.largest, nil
}

// collect takes the replies of one round, and reports whether further rounds would be of no use.
func (s *sizeSearch) collect(ctx context.Context, wait time.Duration) (done bool, err error) {
	roundEnd := time.After(wait)
	for {
		select {
		case size := <-s.replies:
			s.largest = max(s.largest, size)
			if s.largest == s.mtu {
				return true, nil
			}
		case <-s.proven:
			s.proven = nil
			if s.largest == 0 {
				return true, nil
			}
		case <-roundEnd:
			return false, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

// ladder returns mtu and the smaller sizes that are worth a try, from the largest down.
func ladder(mtu int) []int {
	sizes := []int{mtu}
	top := (min(mtu, ethernetMTU) - 1) / ladderStep * ladderStep
	for size := top; size >= ladderEnd; size -= ladderStep {
		sizes = append(sizes, size)
	}
	return sizes
}
