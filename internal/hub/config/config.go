// Package config is the hub's settings and keys, as `hub init` leaves them on disk.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

const (
	version = 1
	maxSize = 16 << 10
)

// RestoreFix is the remedy for any of the hub's files that is lost.
const RestoreFix = "bring back a backup with: wgjoin hub restore FILE"

// ErrNoHub means that `hub init` has not been run here.
var ErrNoHub = fault.Usage("this machine is not a hub", "make it one with: wgjoin hub init --public-address ADDRESS")

// Config is hub.yaml, checked.
type Config struct {
	PublicAddress string
	Port          int
	// Address is the hub's own, with the length of the tunnel's range.
	Address netip.Prefix
	// Address6 is the same for IPv6. It is zero unless the cluster has both families.
	Address6                      netip.Prefix
	Interface                     string
	MTU                           int
	Adopt, PublicAPI, DirectPaths bool
	// APIAllow are the ranges to which the API is open on the public interfaces.
	APIAllow []netip.Prefix
	// MetricsOnTunnel has the metrics served at Address too.
	MetricsOnTunnel bool
	// K3sArgs are the operator's flags for the server, each as --name or --name=value.
	K3sArgs     []k3s.Flag
	STSEndpoint *url.URL
	UplinkProbe []string
	// AWSHubRole is an ARN, or "".
	AWSHubRole string
	// Issuers are those that `hub aws-identity` has added to k3s's own. The last signs, and all are accepted.
	Issuers []string
	// ReapAfter and MetricsPort are 0 for off.
	ReapAfter   time.Duration
	MetricsPort int

	// These are what `hub init` found k3s to have.
	DataDir                  string
	APIPort                  int
	PodRanges, ServiceRanges []netip.Prefix
}

// Endpoint is where workers reach the hub, over TCP and UDP alike.
func (c Config) Endpoint() string { return net.JoinHostPort(c.PublicAddress, strconv.Itoa(c.Port)) }

// ServerURL is where k3s answers on the tunnel.
func (c Config) ServerURL() string {
	return "https://" + netip.AddrPortFrom(c.Address.Addr(), uint16(c.APIPort)).String()
}

// Addresses are the hub's own on the tunnel.
func (c Config) Addresses() []netip.Prefix {
	if c.Address6.IsValid() {
		return []netip.Prefix{c.Address, c.Address6}
	}
	return []netip.Prefix{c.Address}
}

// Network is the cluster's, as far as the hub keeps it.
func (c Config) Network() kube.PodNetwork {
	return kube.PodNetwork{Pods: c.PodRanges, Services: c.ServiceRanges}
}

// Capacity is how many workers the range has room for.
func (c Config) Capacity() int { return 1<<(32-c.Address.Bits()) - 3 }

// Server returns the k3s server beside the hub.
func (c Config) Server(root host.Root) *k3s.Server {
	return k3s.NewServer(root.At(c.DataDir), c.APIPort)
}

// Firewall says what must not be public. A removed node's certificate
// stays valid, so a public API would defeat its removal.
func (c Config) Firewall() firewall.Policy {
	policy := firewall.Policy{Tunnel: c.Interface, Ports: []firewall.Port{firewall.Kubelet()}, Relays: true}
	policy.Cluster = slices.Concat(c.PodRanges, c.ServiceRanges)
	if !c.PublicAPI {
		policy.Ports = append(policy.Ports, c.API())
	}
	for _, source := range c.APIAllow {
		policy.Exceptions = append(policy.Exceptions, firewall.Exception{Port: c.API(), From: source})
	}
	if c.MetricsOnTunnel && c.MetricsPort != 0 { // Linux takes packets for the tunnel's address on any link.
		policy.Ports = append(policy.Ports, firewall.Port{Number: uint16(c.MetricsPort)})
	}
	return policy
}

// API is the port of the Kubernetes API.
func (c Config) API() firewall.Port { return firewall.Port{Number: uint16(c.APIPort)} }

// ProbeTargets are the hosts and ports that show whether the hub has its uplink. By default
// they are two that a hub has to do with anyway: AWS's STS, and k3s's channel server.
func (c Config) ProbeTargets() []string {
	if len(c.UplinkProbe) > 0 {
		return c.UplinkProbe
	}
	sts := cmp.Or(c.STSEndpoint, &url.URL{Scheme: "https", Host: "sts.amazonaws.com"})
	return []string{net.JoinHostPort(sts.Hostname(), cmp.Or(sts.Port(), sts.Scheme)), "update.k3s.io:443"}
}

// K3sPorts are the ports that the server listens on.
func (c Config) K3sPorts() []firewall.Port {
	return append(firewall.AgentPorts(), c.API())
}

// Layer returns the settings that give c.
func (c Config) Layer() settings.Layer {
	layer := settings.Layer{}
	for name, value := range map[settings.Name]string{
		settings.Version: strconv.Itoa(version), settings.PublicAddress: c.PublicAddress,
		settings.Port: strconv.Itoa(c.Port), settings.Address: c.Address.String(),
		settings.WGInterface: c.Interface, settings.WGMTU: strconv.Itoa(c.MTU),
		settings.Adopt: strconv.FormatBool(c.Adopt), settings.PublicAPI: strconv.FormatBool(c.PublicAPI),
		settings.ReapAfter: c.ReapAfter.String(), settings.MetricsPort: strconv.Itoa(c.MetricsPort),
		settings.K3sDataDir: c.DataDir, settings.K3sPort: strconv.Itoa(c.APIPort),
	} {
		layer.Set(name, "", value)
	}
	layer.Set(settings.PodRanges, "", settings.Texts(c.PodRanges)...)
	layer.Set(settings.ServiceRanges, "", settings.Texts(c.ServiceRanges)...)
	if c.Address6.IsValid() {
		layer.Set(settings.Address6, "", c.Address6.String())
	}
	if !c.DirectPaths {
		layer.Set(settings.DirectPaths, "", "false")
	}
	if c.MetricsOnTunnel {
		layer.Set(settings.MetricsOnTunnel, "", "true")
	}
	for name, items := range map[settings.Name][]string{
		settings.UplinkProbe: c.UplinkProbe, settings.OIDCIssuers: c.Issuers,
		settings.APIAllow: settings.Texts(c.APIAllow), settings.K3sArg: settings.Texts(c.K3sArgs),
	} {
		if len(items) > 0 {
			layer.Set(name, "", items...)
		}
	}
	if c.AWSHubRole != "" {
		layer.Set(settings.AWSHubRole, "", c.AWSHubRole)
	}

	if c.STSEndpoint != nil {
		layer.Set(settings.STSEndpoint, "", c.STSEndpoint.String())
	}
	return layer
}

// Marshal returns the content of hub.yaml.
func (c Config) Marshal() ([]byte, error) {
	data, err := settings.OfHub().Update(nil, c.Layer())
	if len(data) > maxSize {
		return nil, fault.Usage("these settings are larger than the limit of 16 KiB",
			"put k3s's flags in "+k3s.DefaultConfig)
	}
	return data, err
}

// Unmarshal reads that content.
func Unmarshal(data []byte, source string) (Config, error) {
	if len(data) > maxSize {
		return Config{}, fault.Usage(source+" is larger than the limit of 16 KiB", "check that it is the right file")
	}
	document := settings.OfHub().ParseFile(data, source, "")
	if found, _ := strconv.Atoi(document.Layer[settings.Version].Text()); found > version {
		return Config{}, disk.TooNew(source, found, version)
	}
	c, problems := Parse(document.Layer)
	if len(document.Problems) > 0 {
		problems = document.Problems // The others may follow from these.
	}
	if len(problems) > 0 {
		failure := fault.From(problems)
		failure.What, failure.Fix = source+" cannot be read", "mend it, or "+RestoreFix
		return Config{}, failure
	}
	return c, nil
}

// Read reads hub.yaml.
func Read(root host.Root) (Config, error) {
	path := root.At(host.HubConfig)
	data, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Config{}, ErrNoHub
	}
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return Unmarshal(data, path)
}
