package lab

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
)

// netStack is the part of a Host that uses its links, its sockets and its own nftables.
type netStack struct {
	*system
}

// Link returns a link's attributes, or nil if there is no such link.
func (s netStack) Link(name string) *netlink.LinkAttrs {
	var attrs *netlink.LinkAttrs
	s.Do(func() error {
		if link, err := netlink.LinkByName(name); err == nil {
			attrs = link.Attrs()
		}
		return nil
	})
	return attrs
}

// DeleteLink deletes one of the host's links.
func (s netStack) DeleteLink(name string) {
	s.t.Helper()
	s.Do(func() error { return netlink.LinkDel(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}) })
}

// Wire runs a cable from the host to another. The links at both ends get this name. Each address has a prefix length.
func (s netStack) Wire(other *Host, name, ownAddress, otherAddress string) {
	s.Do(func() error { return addLink(newCable(name, name, other.ns), netip.MustParsePrefix(ownAddress)) })
	other.Do(func() error { return SetUp(name, netip.MustParsePrefix(otherAddress)) })
}

// Dial connects from the host to an address, not a name.
func (s netStack) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	var conn net.Conn
	err := s.try(func() error {
		var err error
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Reaches reports whether a TCP connection from the host to address is accepted within 1.5 s.
func (s netStack) Reaches(address string) bool {
	// A first packet that is lost is sent again after 1 s.
	ctx, cancel := context.WithTimeout(context.Background(), 1500*time.Millisecond)
	defer cancel()
	conn, err := s.Dial(ctx, "tcp", address)
	if err != nil {
		return false
	}
	return conn.Close() == nil
}

// Serve answers HTTP at an address of the host until the test ends.
func (s netStack) Serve(address string, handler http.Handler) {
	s.t.Helper()
	server := &http.Server{Handler: handler, ReadHeaderTimeout: waitTimeout}
	s.t.Cleanup(func() { _ = server.Close() })
	s.Do(func() error {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		go func() { _ = server.Serve(listener) }()
		return nil
	})
}

// Firewall gives the host a rule that drops what arrives on a link for a port. Unless from is zero, the rule drops
// only what comes from that address.
func (s netStack) Firewall(
	hook *nftables.ChainHook, link string, protocol byte, port uint16, from netip.Addr,
) (undo func()) {
	matches := []match{matchInputLink(link), matchProtocol(protocol), matchDestinationPort(port)}
	if from.IsValid() {
		matches = append(matches, matchSourceAddress(from))
	}
	return drop(s.t, s.ns, hook, matches...)
}

// PacketsTo starts to count the packets that the host sends to a range.
func (s netStack) PacketsTo(prefix string) (count func() uint64) {
	table := &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "count-" + prefix}
	chain := filterChain(table, "out", nftables.ChainHookOutput)
	toRange := matchDestination(netip.MustParsePrefix(prefix))
	changeNFTables(s.t, s.ns, func(conn *nftables.Conn) {
		conn.AddTable(table)
		conn.AddChain(chain)
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: append(toRange, &expr.Counter{})})
	})
	return func() uint64 { return s.readCounter(chain) }
}

// readCounter returns the packets of the counter that ends a chain's first rule.
func (s netStack) readCounter(chain *nftables.Chain) uint64 {
	var rules []*nftables.Rule
	s.Do(func() error {
		var err error
		rules, err = new(nftables.Conn).GetRules(chain.Table, chain)
		return err
	})
	exprs := rules[0].Exprs
	return exprs[len(exprs)-1].(*expr.Counter).Packets
}
