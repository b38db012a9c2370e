package netmap

import (
	"fmt"
	"net/netip"
	"slices"
)

// mainTable is Linux's usual routing table.
const mainTable = 254

// Route sends a range into the link.
type Route struct {
	To    netip.Prefix
	Table int
}

// Routes returns the routes that the link needs beside those that the kernel makes for its addresses: the routes of
// hooks, and one for each allowed prefix that no other route covers.
func (m NetMap) Routes() []Route {
	var routes []Route
	for _, prefix := range m.HookRoutes {
		routes = append(routes, Route{To: prefix, Table: mainTable})
	}
	if m.Table == 0 {
		return routes
	}

	covered := prefixSet{}
	if m.Table == mainTable {
		covered.add(m.Addresses...)
	}
	widestFirst := m.allowedIPs()
	slices.SortStableFunc(widestFirst, func(a, b netip.Prefix) int { return a.Bits() - b.Bits() })
	for _, prefix := range widestFirst {
		if !covered.covers(prefix) {
			covered.add(prefix)
			routes = append(routes, Route{To: prefix, Table: m.Table})
		}
	}
	return routes
}

// Ranges returns every prefix that the link draws traffic for: first the ranges of its addresses, and then its routes.
func (m NetMap) Ranges() []netip.Prefix {
	var ranges []netip.Prefix
	for _, address := range m.Addresses {
		ranges = append(ranges, address.Masked())
	}
	for _, route := range m.Routes() {
		ranges = append(ranges, route.To)
	}
	return ranges
}

// mainRanges returns the ranges that the main table sends into the link.
func (m NetMap) mainRanges() prefixSet {
	ranges := prefixSet{}
	ranges.add(m.Addresses...)
	for _, route := range m.Routes() {
		if route.Table == mainTable {
			ranges.add(route.To)
		}
	}
	return ranges
}

// RoutesTo reports whether the packets for addr get into the link by its own routes, with no rule of the operator's.
func (m NetMap) RoutesTo(addr netip.Addr) bool { return m.mainRanges().covers(singleIP(addr)) }

// LoopCheck returns a check that fails if packets to a peer's endpoint would be routed into the tunnel itself.
func (m NetMap) LoopCheck() func(endpoint netip.Addr) error {
	ranges := prefixSet{}
	if m.FirewallMark == 0 { // With a mark, the operator's own rules may keep those packets out.
		ranges.add(m.Ranges()...)
	}

	return func(endpoint netip.Addr) error {
		prefix, found := ranges.covering(singleIP(endpoint))
		if !found {
			return nil
		}
		return fmt.Errorf("the endpoint %s lies in the tunnel's own range %s; "+
			"give the peer's public address as Endpoint, or narrow AllowedIPs", endpoint, prefix)
	}
}
