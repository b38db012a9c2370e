// Package network gives a worker the link, peers, routes and firewall that its Spec asks for, and keeps them so.
package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/direct"
	"github.com/wgjoin/wgjoin/internal/worker/relay"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/wireguard"
)

// Network outlives the attempts to join. One goroutine owns the link and the table, and does each method's work.
type Network struct {
	jobs   chan func()
	tunnel wireguard.Tunnel
	inUse  atomic.Bool
	// relay has the link that is wanted, since it decides which peer has the range.
	relay  *relay.Keeper
	ports  *firewall.Keeper // nil while there are none to keep closed
	paths  paths
	warned progress.Repeats
}

// New changes nothing yet. What happens between attempts goes to log, and rejoin is told when the lease is outdated.
// Call stop once nothing uses the Network; the link stays.
func New(log progress.Sink, rejoin func(why string)) (n *Network, stop func()) {
	n = &Network{jobs: make(chan func()), relay: relay.New(log)}
	n.paths = paths{log: log, hubs: direct.Hubs{Relay: n.relay, Rejoin: rejoin}}
	var owner sync.WaitGroup
	owner.Go(func() {
		defer n.tunnel.Close()
		defer n.relay.Close()
		defer n.paths.stop()
		for job := range n.jobs {
			job()
		}
	})
	return n, func() {
		close(n.jobs)
		owner.Wait()
	}
}

func (n *Network) do(job func() error) error {
	done := make(chan error)
	n.jobs <- func() { done <- job() }
	return <-done
}

func tunnelOf(s spec.Spec) (*wireguard.Tunnel, *wireguard.Config) {
	link := s.Link()
	return &wireguard.Tunnel{Name: s.Interface, Foreign: s.Machine.WGQuick}, &link
}

// withPort is tunnelOf with the Spec's port, if that is free.
func withPort(s spec.Spec, sink progress.Sink) (*wireguard.Tunnel, netmap.NetMap) {
	tunnel, _ := tunnelOf(s)
	link := s.Link()
	if portIsTaken(s) {
		sink.Warn("another program has UDP %d, so the tunnel takes any port, at which other workers may not "+
			"reach it directly; free that port, or set another wg-port", s.Port())
	} else {
		link.ListenPort = cmp.Or(s.Port(), link.ListenPort)
	}
	return tunnel, link
}

// Check fails if the link cannot carry the Spec's NetMap.
func Check(s spec.Spec) error {
	tunnel, want := tunnelOf(s)
	return tunnel.Check(want)
}

// Plan returns what BringUp would change.
func Plan(ctx context.Context, s spec.Spec, sink progress.Sink) ([]string, error) {
	tunnel, want := withPort(s, sink)
	if roster := s.Access.Lease.Several(); roster != nil {
		want = want.RelayingThrough(cmp.Or(relay.OnLink(s.Interface, roster), roster[0].Address))
	}
	lines, err := tunnel.Plan(ctx, &want)
	return lines, tolerate(ctx, s, err, sink)
}

// tolerate warns of each peer that cannot be resolved and is not the server's, or is one of several hubs while
// another can. Repair goes on trying those.
func tolerate(ctx context.Context, s spec.Spec, err error, sink progress.Sink) error {
	joined, several := err.(interface{ Unwrap() []error }) // Only lookups' errors come so.
	if !several {
		return err
	}
	server, unknown := resolve.First(ctx, s.Access.Server.Hostname())
	hubs := s.Access.Hubs()
	for _, each := range joined.Unwrap() {
		lost, ok := errors.AsType[netmap.Unresolved](each)
		if ok && len(joined.Unwrap()) < len(hubs) {
			sink.Warn("%s; there are other hubs, so it is tried again later", lost.Fault.What)
			continue
		}
		if !ok || unknown != nil || hubs != nil || lost.Peer.Reaches(server) {
			return each
		}
		sink.Warn("%s, of the peer %s; it is not the server's, so it is tried again later",
			lost.Fault.What, lost.Peer.PublicKey)
	}
	return nil
}

// BringUp applies the Spec's NetMap, which Repair keeps from then on.
func (n *Network) BringUp(ctx context.Context, s spec.Spec, sink progress.Sink) error {
	tunnel, want := withPort(s, sink)
	if err := tunnel.Check(&want); err != nil {
		return err
	}
	return n.do(func() error {
		if n.tunnel.Name != tunnel.Name {
			n.tunnel.Close()
			n.tunnel = *tunnel
		}
		n.tunnel.Foreign = tunnel.Foreign
		n.relay.Follow(s.Interface, want, s.Access.Lease)
		n.inUse.Store(true)
		if !s.Firewall {
			n.ports = nil
		} else if n.ports == nil { // A k3s from before may be running.
			n.ports = &firewall.Keeper{Policy: firewallPolicy(s)}
		} else {
			n.ports.Tunnel = s.Interface
		}
		lines, err := n.apply(ctx)
		sink.Changed(lines...)
		if tolerated := tolerate(ctx, s, err, sink); tolerated != nil {
			return tolerated
		}
		n.warned.Trouble(ctx, err, func(string) {}) // Repair need not say so again.
		n.paths.follow(s)
		return nil
	})
}

func (n *Network) apply(ctx context.Context) (lines []string, err error) {
	n.relay.Apply(func(want netmap.NetMap) { lines, err = n.tunnel.Apply(ctx, &want) })
	return lines, err
}

// InUse reports whether BringUp has got as far as the link.
func (n *Network) InUse() bool { return n.inUse.Load() }

// PolledHub returns the address of the hub whose list of workers is followed, or "". A lease from it is one that it
// does not find outdated.
func (n *Network) PolledHub() string { return n.paths.hubs.Polled() }

// Redial begins a new handshake with the peer that reaches the server, or with each of several hubs.
func (n *Network) Redial(ctx context.Context, path Path, sink progress.Sink) error {
	return n.do(func() (failed error) {
		n.relay.Apply(func(want netmap.NetMap) {
			for _, end := range path.Ends() {
				moved, err := n.tunnel.Redial(ctx, &want, end)
				failed = cmp.Or(failed, err)
				if moved.IsValid() {
					sink.Changed("call the server at " + moved.String())
				}
			}
		})
		return failed
	})
}

// firewallPolicy returns what must be closed, unless the firewall setting is off.
func firewallPolicy(s spec.Spec) firewall.Policy {
	cluster := slices.Concat(s.Access.Network.Pods, s.Access.Network.Services)
	return firewall.Policy{Tunnel: s.Interface, Ports: []firewall.Port{firewall.Kubelet()}, Cluster: cluster}
}

// PortChanges returns what closes k3s's ports, or opens them if the Spec has no firewall.
func PortChanges(s spec.Spec, sink progress.Sink) ([]plan.Change, error) {
	return portChanges(s, &firewall.Keeper{Policy: firewallPolicy(s)}, sink)
}

func portChanges(s spec.Spec, ports *firewall.Keeper, sink progress.Sink) (_ []plan.Change, err error) {
	var rules firewall.Rules
	if s.Firewall {
		rules, err = ports.Rules()
		if err != nil {
			return nil, err
		}
	}
	inForce, err := rules.InForce()
	switch {
	case errors.Is(err, firewall.ErrUnavailable) && s.Firewall:
		sink.Warn("%v, so UDP 8472 and TCP 10250 stay open; close them to the internet in another way", err)
	case errors.Is(err, firewall.ErrUnavailable), inForce, err != nil && rules.None() && os.Geteuid() != 0:
	case host.UnlessUnprivileged(err) != nil:
		return nil, fmt.Errorf("read nftables: %w", err)
	default:
		return plan.Do(rules.String(), func(context.Context) error { return rules.Apply() }), nil
	}
	return nil, nil
}

// ClosePorts applies PortChanges, after BringUp.
func (n *Network) ClosePorts(ctx context.Context, s spec.Spec, sink progress.Sink) error {
	return n.do(func() error {
		if s.Firewall { // The server may have told its ranges by now.
			n.ports.Policy = firewallPolicy(s)
		}
		changes, err := portChanges(s, n.ports, sink)
		if err != nil {
			return err
		}
		return plan.Apply(ctx, changes, sink)
	})
}

// Repair undoes drift.
func (n *Network) Repair(ctx context.Context, sink progress.Sink) {
	_ = n.do(func() error {
		if !n.InUse() {
			return nil
		}
		lines, err := n.apply(ctx)
		if n.ports != nil {
			if closed, portErr := n.ports.Repair(); !errors.Is(portErr, firewall.ErrUnavailable) {
				lines, err = append(lines, closed...), errors.Join(err, portErr)
			}
		}
		for _, line := range lines {
			sink.Changed("repair: " + line)
		}
		n.warned.Trouble(ctx, err, func(text string) { sink.Warn("%s", text) })
		return nil
	})
}

// Remove deletes wgjoin's links and its nftables tables. No Network may be running.
func Remove(sink progress.Sink) error {
	links, err := wireguard.RemoveAll()
	for _, name := range links {
		sink.Changed("delete " + name)
	}
	err = errors.Join(err, direct.RemoveTable(sink))
	var none firewall.Rules
	if gone, readErr := none.InForce(); err != nil || gone || errors.Is(readErr, firewall.ErrUnavailable) {
		return err
	}
	err = none.Apply()
	if err == nil {
		sink.Changed(none.String())
	}
	return err
}
