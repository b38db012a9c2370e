// Package netmap describes a WireGuard link as a plain value, makes one from a wg-quick file or a lease, and works out
// how it differs from a link that runs. It does no I/O: package wireguard applies the difference.
package netmap

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/secret"
)

const (
	// defaultMTU fits a 1500-byte path over IPv6. It is not derived from the NIC as
	// wg-quick's is: EC2's carries 9001 bytes, but its internet gateways carry 1500.
	defaultMTU = 1420
	// defaultKeepalive is below the 30 s for which a security group tracks a UDP exchange.
	defaultKeepalive = 25 * time.Second
	maxPeers         = 4096
	maxAddresses     = 64
	maxAllowedIPs    = 16384
)

// NetMap is the wanted state of a link. Printing it shows no key.
type NetMap struct {
	PrivateKey   secret.Text
	Addresses    []netip.Prefix
	MTU          int
	ListenPort   int // 0 leaves the choice to WireGuard.
	FirewallMark int
	// Table takes the routes to the peers' ranges. With 0, none are added.
	Table int
	Peers []Peer
	// KeepPeers leaves the link's peers to the caller.
	KeepPeers bool
	// KeepDirect leaves only the peers of direct paths to it.
	KeepDirect bool
	// K3sHasRun says that the cluster's own links may be there, with parts of the pod range that AllowedIPs may list.
	K3sHasRun bool
	// LastGood is where a peer's name led when it last answered.
	LastGood resolve.LastGood
	// HookRoutes are those that the hooks of a wg-quick file would add to the main table.
	HookRoutes []netip.Prefix
	// HookKey names the hook that would load a private or preshared key, which wgjoin cannot run.
	HookKey string
	// Narrowed are the default routes in a wg-quick file's AllowedIPs. The ranges of Addresses have taken their place.
	Narrowed []netip.Prefix
	// Ignored names the keys of a wg-quick file that have no effect here, such as hooks and DNS.
	Ignored []string
}

// Peer is the other end of a tunnel.
type Peer struct {
	PublicKey    wgtypes.Key
	PresharedKey secret.Text
	Endpoint     string // host:port, or empty
	AllowedIPs   []netip.Prefix
	Keepalive    time.Duration
}

// Listener returns a link that takes calls on port, and whose peers are the caller's to manage.
func Listener(privateKey string, address netip.Prefix, port int) (NetMap, error) {
	_, err := parseKey(privateKey)
	m := NetMap{PrivateKey: secret.New(privateKey), MTU: defaultMTU, ListenPort: port, KeepPeers: true}
	m.Addresses = []netip.Prefix{address}
	return m, err
}

// PublicKey returns the link's own public key.
func (m NetMap) PublicKey() wgtypes.Key { return revealKey(m.PrivateKey).PublicKey() }

// Address returns the machine's address on the tunnel: the first IPv4 one, as flannel chooses, else the first.
func (m NetMap) Address() netip.Addr {
	for _, address := range m.Addresses {
		if address.Addr().Is4() {
			return address.Addr()
		}
	}
	return m.Addresses[0].Addr()
}

// NodeIPs returns Address, and beside an IPv4 one the first IPv6 address that other nodes can reach.
func (m NetMap) NodeIPs() []netip.Addr {
	first := m.Address()
	for _, address := range m.Addresses {
		if addr := address.Addr(); first.Is4() && addr.Is6() && addr.IsGlobalUnicast() {
			return []netip.Addr{first, addr}
		}
	}
	return []netip.Addr{first}
}

// Reaches reports whether some peer's AllowedIPs hold addr.
func (m NetMap) Reaches(addr netip.Addr) bool {
	return slices.ContainsFunc(m.Peers, func(p Peer) bool { return p.Reaches(addr) })
}

// Reaches reports whether its AllowedIPs hold addr.
func (p Peer) Reaches(addr netip.Addr) bool {
	return slices.ContainsFunc(p.AllowedIPs, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// Routes returns the allowed prefixes that no address's own route, and no wider prefix, covers.
func (m NetMap) Routes() (routes []Route) {
	for _, prefix := range m.HookRoutes {
		routes = append(routes, Route{prefix, mainTable})
	}
	if m.Table == 0 {
		return routes
	}
	covered := prefixSet{}
	if m.Table == mainTable {
		for _, address := range m.Addresses {
			covered[address.Masked()] = true
		}
	}
	var allowed []netip.Prefix
	for _, peer := range m.Peers {
		allowed = append(allowed, peer.AllowedIPs...)
	}
	slices.SortStableFunc(allowed, func(a, b netip.Prefix) int { return a.Bits() - b.Bits() })
	for _, prefix := range allowed {
		if _, found := covered.covering(prefix); !found {
			covered[prefix] = true
			routes = append(routes, Route{prefix, m.Table})
		}
	}
	return routes
}

// Ranges returns every prefix that the link draws traffic for: those of its addresses, and then its routes.
func (m NetMap) Ranges() (ranges []netip.Prefix) {
	for _, address := range m.Addresses {
		ranges = append(ranges, address.Masked())
	}
	for _, route := range m.Routes() {
		ranges = append(ranges, route.To)
	}
	return ranges
}

// LoopCheck returns a check that fails if packets to a peer's endpoint would be routed into the tunnel itself.
func (m NetMap) LoopCheck() func(endpoint netip.Addr) error {
	ranges := prefixSet{}
	if m.FirewallMark == 0 { // With a mark, the operator's own rules may keep those packets out.
		for _, prefix := range m.Ranges() {
			ranges[prefix] = true
		}
	}
	return func(endpoint netip.Addr) error {
		if prefix, found := ranges.covering(netip.PrefixFrom(endpoint, endpoint.BitLen())); found {
			return fmt.Errorf("the endpoint %s lies in the tunnel's own range %s; "+
				"give the peer's public address as Endpoint, or narrow AllowedIPs", endpoint, prefix)
		}
		return nil
	}
}

// checkPeers returns each peer's conflicts with the rest of the map, and leaves each prefix with only one peer.
func (m *NetMap) checkPeers(place func(peer int) string) (problems []error) {
	add := func(peer int, err error) { problems = append(problems, fmt.Errorf("%s: %w", place(peer), err)) }
	own, keys, owners := m.PublicKey(), map[wgtypes.Key]int{}, map[netip.Prefix]int{}
	for i, peer := range m.Peers {
		first, twice := keys[peer.PublicKey]
		if peer.PublicKey == own {
			add(i, errors.New("this [Peer] has this machine's own public key; give the server's"))
		} else if twice && peer.PublicKey != (wgtypes.Key{}) {
			add(i, fmt.Errorf("this [Peer] has the same PublicKey as the one at %s; merge them", place(first)))
		}
		keys[peer.PublicKey] = i
		for _, prefix := range peer.AllowedIPs {
			owners[prefix] = i // As in WireGuard, a prefix that is given twice belongs to the later peer.
		}
	}
	for i, peer := range m.Peers {
		m.Peers[i].AllowedIPs = slices.DeleteFunc(peer.AllowedIPs, func(p netip.Prefix) bool { return owners[p] != i })
	}
	checkLoop := m.LoopCheck()
	for i, peer := range m.Peers {
		if endpoint, err := netip.ParseAddrPort(peer.Endpoint); err == nil && checkLoop(endpoint.Addr()) != nil {
			add(i, checkLoop(endpoint.Addr()))
		}
	}
	return problems
}

// prefixSet holds masked prefixes.
type prefixSet map[netip.Prefix]bool

// covering returns the widest member that holds all of inner.
func (s prefixSet) covering(inner netip.Prefix) (netip.Prefix, bool) {
	for bits := range inner.Bits() + 1 {
		if outer := netip.PrefixFrom(inner.Addr(), bits).Masked(); s[outer] {
			return outer, true
		}
	}
	return netip.Prefix{}, false
}

func parseKey(text string) (wgtypes.Key, error) {
	raw, err := base64.StdEncoding.Strict().DecodeString(text)
	if err != nil || len(raw) != wgtypes.KeyLen {
		return wgtypes.Key{}, errors.New("not a WireGuard key; it should be 44 characters of base64 that end in =")
	}
	return wgtypes.Key(raw), nil
}

// revealKey returns a key that parseKey accepted, or the zero key for the zero secret.
func revealKey(text secret.Text) wgtypes.Key {
	key, _ := parseKey(text.Reveal())
	return key
}
