// Package hub is the service beside the k3s server: it leases addresses to the
// workers that may join, keeps their WireGuard peers, and mints their tokens.
package hub

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/textfile"
	"github.com/wgjoin/wgjoin/wireguard"
)

// The hub's files.
const (
	ConfigFile   = "/etc/wgjoin/hub.yaml"
	StateDir     = "/var/lib/wgjoin/hub"
	keysFile     = StateDir + "/keys.json"
	databaseFile = StateDir + "/hub.db"
	socketFile   = "/run/wgjoin-hub/admin.sock"
)

const (
	configVersion = 1
	// maxConfig keeps the YAML library, which compares each key with every other, quick.
	maxConfig  = 16 << 10
	restoreFix = "bring back a backup with: wgjoin hub restore FILE"
)

// Config is hub.yaml.
type Config struct {
	Version       int    `yaml:"version"`
	PublicAddress string `yaml:"public-address"`
	Port          int    `yaml:"port"`
	// Address is the hub's own, with the length of the tunnel's range.
	Address     netip.Prefix `yaml:"address"`
	Interface   string       `yaml:"wg-interface"`
	MTU         int          `yaml:"wg-mtu"`
	Adopt       bool         `yaml:"adopt"`
	PublicAPI   bool         `yaml:"public-api"`
	STSEndpoint string       `yaml:"sts-endpoint,omitempty"`
	// ReapAfter and MetricsPort are 0 for off.
	ReapAfter   time.Duration `yaml:"reap-after"`
	MetricsPort int           `yaml:"metrics-port"`

	// These are what `hub init` found k3s to have.
	DataDir       string         `yaml:"k3s-data-dir"`
	APIPort       int            `yaml:"k3s-port"`
	PodRanges     []netip.Prefix `yaml:"pod-ranges,flow"`
	ServiceRanges []netip.Prefix `yaml:"service-ranges,flow"`
}

// Defaults is a hub that was given nothing but its address.
func Defaults() Config {
	return Config{
		Port: protocol.DefaultPort, Address: netip.MustParsePrefix("10.207.0.1/16"), Interface: "wg0", MTU: 1420,
		ReapAfter: 5 * time.Minute, MetricsPort: 9852,
	}
}

// Endpoint is where workers reach the hub, over TCP and UDP alike.
func (c Config) Endpoint() string { return net.JoinHostPort(c.PublicAddress, strconv.Itoa(c.Port)) }

// Capacity is how many workers the range has room for.
func (c Config) Capacity() int { return 1<<(32-c.Address.Bits()) - 3 }

// ClosedPorts are the ports that must not be public. A removed node's
// certificate stays valid, so a public API would defeat its removal.
func (c Config) ClosedPorts() []firewall.Port {
	if c.PublicAPI {
		return firewall.AgentPorts()
	}
	return c.K3sPorts()
}

// K3sPorts are the ports that the server listens on.
func (c Config) K3sPorts() []firewall.Port {
	return append(firewall.AgentPorts(), firewall.Port{Number: uint16(c.APIPort)})
}

// Link returns the state of a link that the hub runs itself.
func (c Config) Link(identity Identity) (*wireguard.Config, error) {
	config, err := wireguard.Listener(identity.Keys.Tunnel().String(), c.Address, c.Port)
	if err == nil {
		config.MTU = c.MTU
	}
	return config, err
}

// Check reports every value that the hub cannot run with.
func (c Config) Check(source string) (problems fault.Problems) {
	_, err := protocol.ParseHost(c.PublicAddress)
	if c.PublicAddress == "" {
		err = errors.New("is missing; give the name or address at which workers reach this machine")
	}
	problems.Add("public-address", source, err)
	for name, port := range map[string]int{"port": c.Port, "k3s-port": c.APIPort} {
		if port < 1 || port > 65535 {
			problems.Add(name, source, errors.New("must be from 1 to 65535"))
		}
	}
	for _, port := range c.K3sPorts() {
		if int(port.Number) == c.Port {
			problems.Add("port", source, fmt.Errorf("%d is k3s's; choose another", c.Port))
		}
	}
	if c.MetricsPort < 0 || c.MetricsPort > 65535 || c.MetricsPort == c.Port || c.MetricsPort == c.APIPort {
		problems.Add("metrics-port", source, errors.New("must be a free port, or 0 for no metrics"))
	}
	if c.ReapAfter != 0 && c.ReapAfter < time.Second {
		problems.Add("reap-after", source, errors.New("must be 1s or more, or 0 to reap nothing"))
	}
	if !c.Address.Addr().Is4() || !c.Address.Addr().IsGlobalUnicast() || c.Address.Bits() < 8 || c.Address.Bits() > 30 {
		problems.Add("network", source, errors.New("must be an IPv4 range from /8 to /30, such as 10.207.0.0/16"))
	}
	if public, err := netip.ParseAddr(c.PublicAddress); err == nil && c.Address.Contains(public) {
		problems.Add("public-address", source, errors.New("lies in the tunnel's own range; give the address that workers reach without the tunnel"))
	}
	for kind, ranges := range map[string][]netip.Prefix{"pods'": c.PodRanges, "services'": c.ServiceRanges} {
		for _, prefix := range ranges {
			if prefix.Overlaps(c.Address) {
				problems.Add("network", source, fmt.Errorf("%s overlaps the %s range %s; choose another", c.Address.Masked(), kind, prefix))
			}
		}
	}
	_, err = settings.ParseLinkName(c.Interface)
	problems.Add("wg-interface", source, err)
	_, err = settings.ParseMTU(strconv.Itoa(c.MTU))
	problems.Add("wg-mtu", source, err)
	if _, ok := settings.ParseOrigin(c.STSEndpoint); !ok && c.STSEndpoint != "" {
		problems.Add("sts-endpoint", source, errors.New("must be https://host or https://host:port"))
	}
	return problems
}

// Marshal returns the file's content.
func (c Config) Marshal() ([]byte, error) {
	c.Version = configVersion
	data, err := yaml.Marshal(c)
	return append([]byte("# Made by `wgjoin hub init`. Change it by running that again, with the flags that should differ.\n"), data...), err
}

// parseConfig reads the content of hub.yaml.
func parseConfig(data []byte, source string) (Config, error) {
	if len(data) > maxConfig {
		return Config{}, &fault.Error{Kind: fault.Invalid, What: source + " is larger than the limit of 16 KiB", Fix: "check that it is the right file"}
	}
	c := Defaults()
	decoder := yaml.NewDecoder(strings.NewReader(textfile.Clean(data)))
	decoder.KnownFields(true)
	err := decoder.Decode(&c)
	if c.Version > configVersion {
		return Config{}, disk.TooNew(source, c.Version, configVersion)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return Config{}, &fault.Error{Kind: fault.Invalid, What: source + " cannot be read", Why: err.Error(), Fix: "mend it, or " + restoreFix}
	}
	return c, c.Check(source).Err()
}

// ErrNoHub means that `hub init` has not been run here.
var ErrNoHub = &fault.Error{Kind: fault.Invalid, What: "this machine is not a hub", Fix: "make it one with: wgjoin hub init --public-address ADDRESS"}

// ReadConfig reads hub.yaml under root.
func ReadConfig(root string) (Config, error) {
	path := filepath.Join(root, ConfigFile)
	data, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Config{}, ErrNoHub
	} else if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return parseConfig(data, path)
}
