// Package resolve looks names up so that neither a DNS that is down nor a name's dead address keeps a machine out.
package resolve

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// patience is how long DNS gets where there is an address to fall back on, and an address where there is another.
	patience    = 1500 * time.Millisecond
	dialTimeout = 10 * time.Second
)

// First returns the first address of a host.
func First(ctx context.Context, host string) (netip.Addr, error) {
	addrs, err := LastGood{}.Lookup(ctx, host)
	if err != nil {
		return netip.Addr{}, err
	}
	return addrs[0], nil
}

// LastGood is the address at which a name last answered. The zero value knows of none. Its JSON is stored.
type LastGood struct {
	Host    string     `json:"host"`
	Address netip.Addr `json:"address"`
}

// Lookup returns a host's addresses, the last good one first. That is the only one while DNS fails.
func (last LastGood) Lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	known := last.Host == host && last.Address.IsValid()
	if known {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil && known {
		return []netip.Addr{last.Address}, nil
	}
	for i := range addrs {
		if addrs[i] = addrs[i].Unmap(); known && addrs[i] == last.Address {
			addrs[0], addrs[i] = addrs[i], addrs[0]
		}
	}
	return addrs, err
}

// Dial connects to the first of a host's addresses that answers.
func (last LastGood) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addrs, failure := last.Lookup(ctx, host)
	for i, addr := range addrs {
		dialer := net.Dialer{Timeout: patience}
		if i == len(addrs)-1 {
			dialer.Timeout = dialTimeout
		}
		conn, err := dialer.DialContext(ctx, network, net.JoinHostPort(addr.String(), port))
		if err == nil {
			return conn, nil
		}
		failure = cmp.Or(failure, err)
	}
	return nil, failure
}

// stagger is how long one way to a machine gets before the next is tried beside it.
const stagger = 750 * time.Millisecond

// Race returns the first connection that any of these dials gives, or else the first dial's error.
func Race(ctx context.Context, dials ...func(context.Context) (net.Conn, error)) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var running sync.WaitGroup
	var winner atomic.Pointer[net.Conn]
	failures := make([]error, len(dials))
	for i := 0; i < len(dials) && (i == 0 || ctx.Err() == nil); i++ {
		ended := make(chan struct{})
		running.Go(func() {
			defer close(ended)
			conn, err := dials[i](ctx)
			if failures[i] = err; err == nil && winner.CompareAndSwap(nil, &conn) {
				cancel()
			} else if err == nil {
				_ = conn.Close()
			}
		})
		select {
		case <-ended:
		case <-time.After(stagger):
		}
	}
	if running.Wait(); winner.Load() == nil {
		return nil, failures[0]
	}
	return *winner.Load(), nil
}
