// Package wireguard reads wg-quick files and keeps one WireGuard link in the
// state that such a file describes: in the kernel where it can, else with
// embedded wireguard-go. It runs no hooks, sets no DNS and adds no routing rules.
package wireguard

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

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

// Config is the wanted state of a link. Get one from [Parse] or [Listener]. Printing it shows no key.
type Config struct {
	// MTU is the file's, else 1420. The caller may change it.
	MTU int

	privateKey secret.Text
	listenPort int // 0 leaves the choice to WireGuard.
	fwMark     int
	addresses  []netip.Prefix
	table      int // 0 adds no routes.
	peers      []peer
	ignored    []string
	keepPeers  bool
}

// Listener returns the config of a link that takes calls on port. Its peers are the caller's to manage, and are left alone.
func Listener(privateKey string, address netip.Prefix, port int) (*Config, error) {
	if _, err := parseKey(privateKey); err != nil {
		return nil, err
	}
	return &Config{MTU: defaultMTU, privateKey: secret.New(privateKey), listenPort: port, addresses: []netip.Prefix{address}, keepPeers: true}, nil
}

type peer struct {
	publicKey    wgtypes.Key
	presharedKey secret.Text
	endpoint     string // host:port, or empty
	allowedIPs   []netip.Prefix
	keepalive    time.Duration
}

// Address returns the machine's address on the tunnel: the first IPv4 one, as flannel chooses, else the first.
func (c *Config) Address() netip.Addr {
	for _, address := range c.addresses {
		if address.Addr().Is4() {
			return address.Addr()
		}
	}
	return c.addresses[0].Addr()
}

// Reaches reports whether some peer's AllowedIPs hold addr.
func (c *Config) Reaches(addr netip.Addr) bool {
	return slices.ContainsFunc(c.peers, func(p peer) bool { return p.reaches(addr) })
}

func (p peer) reaches(addr netip.Addr) bool {
	return slices.ContainsFunc(p.allowedIPs, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// Hosts returns the name or address of each peer's endpoint.
func (c *Config) Hosts() (hosts []string) {
	for _, peer := range c.peers {
		if host, _, err := net.SplitHostPort(peer.endpoint); err == nil {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// Ignored names the keys of the file that have no effect here, such as hooks and DNS.
func (c *Config) Ignored() []string { return slices.Clone(c.ignored) }

// routes returns the allowed prefixes that no address's own route, and no wider prefix, covers.
func (c *Config) routes() []route {
	if c.table == 0 {
		return nil
	}
	covered := prefixSet{}
	if c.table == unix.RT_TABLE_MAIN {
		for _, address := range c.addresses {
			covered[address.Masked()] = true
		}
	}
	var allowed []netip.Prefix
	for _, peer := range c.peers {
		allowed = append(allowed, peer.allowedIPs...)
	}
	slices.SortStableFunc(allowed, func(a, b netip.Prefix) int { return a.Bits() - b.Bits() })

	var routes []route
	for _, prefix := range allowed {
		if _, found := covered.covering(prefix); !found {
			covered[prefix] = true
			routes = append(routes, route{prefix, c.table})
		}
	}
	return routes
}

// ranges returns every prefix that the link draws traffic for.
func (c *Config) ranges() []netip.Prefix {
	var ranges []netip.Prefix
	for _, address := range c.addresses {
		ranges = append(ranges, address.Masked())
	}
	for _, route := range c.routes() {
		ranges = append(ranges, route.to)
	}
	return ranges
}

// loopCheck returns a check that fails if packets to a peer's endpoint would be routed into the tunnel itself.
func (c *Config) loopCheck() func(endpoint netip.Addr) error {
	ranges := prefixSet{}
	if c.fwMark == 0 { // With a mark, the operator's own rules may keep those packets out.
		for _, prefix := range c.ranges() {
			ranges[prefix] = true
		}
	}
	return func(endpoint netip.Addr) error {
		if prefix, found := ranges.covering(netip.PrefixFrom(endpoint, endpoint.BitLen())); found {
			return fmt.Errorf("the endpoint %s lies in the tunnel's own range %s; give the peer's public address as Endpoint, or narrow AllowedIPs", endpoint, prefix)
		}
		return nil
	}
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
