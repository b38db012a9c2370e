// Package wireguard reads wg-quick files and keeps one WireGuard link in the
// state that such a file describes: in the kernel where it can, else with
// embedded wireguard-go. It runs no hooks, sets no DNS and adds no routing rules.
package wireguard

import (
	"net/netip"
	"slices"

	"github.com/wgjoin/wgjoin/internal/netmap"
)

// Config is the wanted state of a link. Get one from [Parse] or [Listener]. Printing it shows no key.
// Its one field is MTU: the file's, else 1420. The caller may change it.
type Config netmap.Opaque

// Parse reads a wg-quick file. The error joins one error for each problem; none of them repeats a key.
func Parse(data []byte) (*Config, error) {
	m, err := netmap.ParseWGQuick(data)
	if err != nil {
		return nil, err
	}
	return (*Config)(m.Hide()), nil
}

// Listener returns the config of a link that takes calls on port. Its peers are left to the caller.
func Listener(privateKey string, address netip.Prefix, port int) (*Config, error) {
	m, err := netmap.Listener(privateKey, address, port)
	if err != nil {
		return nil, err
	}
	return (*Config)(m.Hide()), nil
}

func (c *Config) netMap() netmap.NetMap { return netmap.Opaque(*c).Show() }

// Address returns the machine's address on the tunnel: the first IPv4 one, as flannel chooses, else the first.
func (c *Config) Address() netip.Addr { return c.netMap().Address() }

// Reaches reports whether some peer's AllowedIPs hold addr.
func (c *Config) Reaches(addr netip.Addr) bool { return c.netMap().Reaches(addr) }

// Hosts returns the name or address of each peer's endpoint.
func (c *Config) Hosts() []string { return c.netMap().Hosts() }

// Ignored names the keys of the file that have no effect here, such as hooks and DNS.
func (c *Config) Ignored() []string { return slices.Clone(c.netMap().Ignored) }
