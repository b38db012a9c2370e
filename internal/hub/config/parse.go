package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// Parse reports every value that the hub cannot run with. A field whose setting has a problem is zero.
func Parse(layer settings.Layer) (Config, fault.Problems) {
	c := &settings.Checker{Layer: settings.OfHub().WithDefaults(layer)}
	if strings.EqualFold(strings.Join(layer[settings.APIAllow].Items, ""), "none") {
		delete(c.Layer, settings.APIAllow)
	}
	cfg := Config{
		PublicAddress:   settings.Field(c, settings.PublicAddress, protocol.ParseHost),
		Port:            settings.Field(c, settings.Port, settings.PortFrom(1)),
		Address:         settings.Field(c, settings.Address, parseRange),
		Address6:        settings.Field(c, settings.Address6, parseRange6),
		Interface:       settings.Field(c, settings.WGInterface, settings.ParseLinkName),
		MTU:             settings.Field(c, settings.WGMTU, settings.ParseMTU),
		Adopt:           settings.Field(c, settings.Adopt, settings.ParseBool),
		PublicAPI:       settings.Field(c, settings.PublicAPI, settings.ParseBool),
		APIAllow:        settings.Items(c, settings.APIAllow, parseSource),
		MetricsOnTunnel: settings.Field(c, settings.MetricsOnTunnel, settings.ParseBool),
		K3sArgs:         ParseK3sArgs(c),
		DirectPaths:     settings.Field(c, settings.DirectPaths, settings.ParseBool),
		STSEndpoint:     settings.Field(c, settings.STSEndpoint, parseEndpoint),
		UplinkProbe:     settings.Items(c, settings.UplinkProbe, parseProbe),
		AWSHubRole:      settings.Field(c, settings.AWSHubRole, parseHubRole),
		Issuers:         settings.Items(c, settings.OIDCIssuers, ParseIssuer),
		ReapAfter:       settings.Field(c, settings.ReapAfter, parseReapAfter),
		MetricsPort:     settings.Field(c, settings.MetricsPort, settings.PortFrom(0)),
		DataDir:         layer[settings.K3sDataDir].Text(),
		APIPort:         settings.Field(c, settings.K3sPort, settings.PortFrom(1)),
		PodRanges:       settings.Items(c, settings.PodRanges, parsePrefix),
		ServiceRanges:   settings.Items(c, settings.ServiceRanges, parsePrefix),
	}
	network := settings.Field(c, settings.Network, parseRange).Masked()
	if layer.Has(settings.Network) && network != cfg.Address.Masked() {
		cfg.Address = netip.PrefixFrom(network.Addr().Next(), network.Bits())
	}
	network = settings.Field(c, settings.Network6, parseRange6).Masked()
	if network.IsValid() && network != cfg.Address6.Masked() {
		cfg.Address6 = netip.PrefixFrom(network.Addr().Next(), network.Bits())
	}
	if !layer.Has(settings.PublicAddress) {
		c.Add(settings.PublicAddress,
			errors.New("is missing; give the name or address at which workers reach this machine"))
	}
	if !layer.Has(settings.K3sPort) {
		c.Add(settings.K3sPort, errors.New("is missing"))
	}
	cfg.checkClashes(c)
	return cfg, c.Problems
}

func (c Config) checkClashes(checker *settings.Checker) {
	if c.Port != 0 && slices.ContainsFunc(c.K3sPorts(), func(p firewall.Port) bool { return int(p.Number) == c.Port }) {
		checker.Add(settings.Port, fmt.Errorf("%d is k3s's; choose another", c.Port))
	}
	if c.PublicAPI && len(c.APIAllow) > 0 {
		checker.Add(settings.APIAllow, errors.New("has no use while public-api opens the API to all; give one of them"))
	}
	if c.MetricsPort != 0 && (c.MetricsPort == c.Port || c.MetricsPort == c.APIPort) {
		checker.Add(settings.MetricsPort, errors.New("must be a free port, or 0 for no metrics"))
	}
	if public, err := netip.ParseAddr(c.PublicAddress); err == nil && c.Address.Contains(public) {
		checker.Add(settings.PublicAddress,
			errors.New("lies in the tunnel's own range; give the address that workers reach without the tunnel"))
	}
	for family, address := range c.Addresses() {
		for kind, ranges := range map[string][]netip.Prefix{"pods'": c.PodRanges, "services'": c.ServiceRanges} {
			if i := slices.IndexFunc(ranges, address.Overlaps); i >= 0 {
				checker.Add([]settings.Name{settings.Network, settings.Network6}[family],
					fmt.Errorf("%s overlaps the %s range %s; choose another", address.Masked(), kind, ranges[i]))
			}
		}
	}
	if c.Address6.IsValid() && c.Address.IsValid() && 128-c.Address6.Bits() < 32-c.Address.Bits() {
		checker.Add(settings.Network6, fmt.Errorf("is smaller than %s; choose a /64", c.Address.Masked()))
	}
	if c.Address6.IsValid() && c.MTU != 0 && c.MTU < k3s.DualStackMTU {
		checker.Add(settings.WGMTU, fmt.Errorf("is %d, and %s", c.MTU, k3s.WhyDualStackMTU))
	}
}

func parsePrefix(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked(), err
}

// parseSource takes a single address too. It refuses host bits, where a typing error could open a range too wide.
func parseSource(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if addr, notOne := netip.ParseAddr(text); notOne == nil && addr.Zone() == "" {
		prefix, err = netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	if err != nil || prefix.Addr().Is4In6() {
		return netip.Prefix{}, fmt.Errorf("%.50q is not a range or an address; give one such as 198.51.100.0/24", text)
	}
	if prefix != prefix.Masked() {
		return netip.Prefix{}, fmt.Errorf("%s is an address in a range; give %s, or %s alone",
			prefix, prefix.Masked(), prefix.Addr())
	}
	return prefix, nil
}

// ParseK3sArgs reads the k3s-arg setting, which "none" empties.
func ParseK3sArgs(c *settings.Checker) []k3s.Flag {
	words := c.Layer[settings.K3sArg].Items
	if strings.EqualFold(strings.Join(words, ""), "none") {
		return nil
	}
	for i, word := range words {
		if name, _, _ := strings.Cut(word, "="); strings.ContainsFunc(name, unicode.IsSpace) {
			c.Add(settings.K3sArg, fmt.Errorf("item %d has a space in its name; write it as --name=value", i+1))
			return nil
		}
	}
	flags, err := k3s.ParseCommand(append([]string{"k3s", "server"}, words...), k3s.RoleServer)
	c.Add(settings.K3sArg, err)
	for _, flag := range flags {
		if flag.Name == k3s.FlagConfig {
			c.Add(settings.K3sArg, errors.New("k3s takes --config only in its unit; use "+k3s.DefaultConfig))
		}
		c.Add(settings.K3sArg, textfile.CheckFilled(flag.Value))
	}
	return flags
}

func parseRange(text string) (netip.Prefix, error) {
	prefix, _ := netip.ParsePrefix(text)
	if !prefix.Addr().Is4() || !prefix.Addr().IsGlobalUnicast() || prefix.Bits() < 8 || prefix.Bits() > 30 {
		return prefix, errors.New("must be an IPv4 range from /8 to /30, such as 10.207.0.0/16")
	}
	return prefix, nil
}

func parseRange6(text string) (netip.Prefix, error) {
	prefix, _ := netip.ParsePrefix(text)
	if addr := prefix.Addr(); !addr.Is6() || addr.Is4In6() || !addr.IsGlobalUnicast() || prefix.Bits() < 8 {
		return netip.Prefix{}, errors.New("must be an IPv6 range, such as " + settings.DefaultNetwork6)
	}
	return prefix, nil
}

func parseReapAfter(text string) (time.Duration, error) {
	after, err := settings.ParseDuration(text)
	if after != 0 && after < time.Second {
		err = errors.New("must be 1s or more, or 0 to reap nothing")
	}
	return after, err
}

func parseProbe(text string) (string, error) {
	if _, _, err := net.SplitHostPort(text); err == nil {
		if address, err := protocol.ParseAddress(text); err == nil {
			return address, nil
		}
	}
	return "", errors.New("must be host:port, such as example.com:443")
}

func parseEndpoint(text string) (*url.URL, error) {
	if origin, ok := settings.ParseOrigin(text); ok {
		return origin, nil
	}
	return nil, errors.New("must be https://host or https://host:port")
}

func parseHubRole(text string) (string, error) {
	if strings.EqualFold(text, "none") {
		return "", nil
	}
	return aws.CheckARN(text)
}

var issuerForm = regexp.MustCompile(`^https://[a-z0-9][a-z0-9.-]{0,150}(/[\w.~-]{1,63}){0,4}$`)

// ParseIssuer reads the URL of an OIDC issuer, as IAM takes it.
func ParseIssuer(text string) (string, error) {
	text = strings.TrimRight(strings.TrimSpace(text), "/")
	if !issuerForm.MatchString(text) {
		return "", errors.New("must be https://host or https://host/path, with the host in lower case and no port")
	}
	return text, nil
}
