package agent

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/wireguard"
)

// choice is a setting that is a value, "none", or left to wgjoin.
type choice[T any] struct {
	set   bool
	value T // zero for none
}

// config is the settings, checked. A field whose setting had a problem is zero.
type config struct {
	layer  settings.Layer
	static access
	hub    hubConfig
	link   string
	mtu    int

	cloud        settings.CloudChoice
	imdsEndpoint string
	instance     *imds.Instance // nil outside EC2, and before IMDS is read
	// ownsUserData says that all of the user data is settings, so that it asks nothing of cloud-init.
	ownsUserData bool

	nodeName   string
	providerID choice[k3sinstall.ProviderID]
	externalIP choice[netip.Addr]
	extraFlags

	release host.Release

	firewall bool
	startK3s bool
	timeout  time.Duration

	drainOnRebalance bool
	drainTimeout     time.Duration
}

func parseConfig(layer settings.Layer, installExec []string) (*config, fault.Problems) {
	c := &settings.Checker{Layer: layer}
	cfg := &config{
		layer: layer,
		static: access{
			server: settings.Field(c, settings.Server, parseServer),
			token:  settings.Field(c, settings.Token, k3sinstall.ParseToken),
			tunnel: settings.Field(c, settings.WGConfig, func(text string) (*wireguard.Config, error) { return wireguard.Parse([]byte(text)) }),
		},
		link:         settings.Field(c, settings.WGInterface, settings.ParseLinkName),
		mtu:          settings.Field(c, settings.WGMTU, settings.ParseMTU),
		cloud:        settings.Field(c, settings.Cloud, settings.ParseCloud),
		imdsEndpoint: settings.Field(c, settings.IMDSEndpoint, parseIMDSEndpoint),
		nodeName:     settings.Field(c, settings.NodeName, parseNodeName),
		providerID:   settings.Field(c, settings.ProviderID, orNone(k3sinstall.ParseProviderID)),
		externalIP:   settings.Field(c, settings.NodeExternalIP, orNone(parseExternalIP)),
		firewall:     settings.Field(c, settings.Firewall, settings.ParseBool),
		startK3s:     settings.Field(c, settings.StartK3s, settings.ParseBool),
		timeout:      settings.Field(c, settings.Timeout, parseTimeout),

		drainOnRebalance: settings.Field(c, settings.DrainOnRebalance, settings.ParseBool),
		drainTimeout:     settings.Field(c, settings.DrainTimeout, settings.ParseDuration),
	}
	cfg.release = host.ReadRelease(c)
	cfg.hub = parseHubConfig(c)
	cfg.extraFlags = parseExtraFlags(c, installExec, !cfg.startK3s)

	for _, d := range settings.OfWorker().All {
		if d.FileOf != "" && layer.Has(d.Name) && layer.Has(d.FileOf) {
			c.Add(d.Name, fmt.Errorf("%s is given too; keep one", d.FileOf))
		}
	}
	if tunnel := cfg.static.tunnel; tunnel != nil {
		if cfg.mtu != 0 {
			tunnel.MTU = cfg.mtu
		}
		if cfg.static.server != nil {
			if addr, err := netip.ParseAddr(cfg.static.server.Hostname()); err == nil {
				c.Add(settings.Server, checkServerAddress(tunnel, addr))
			}
		}
	}
	return cfg, c.Problems
}

func checkServerAddress(tunnel *wireguard.Config, addr netip.Addr) error {
	if addr == tunnel.Address() {
		return fmt.Errorf("%s is this machine's own Address in wg-config; is that the server's file?", addr)
	}
	if !tunnel.Reaches(addr) {
		return fmt.Errorf("%s is in no peer's AllowedIPs; give the server's address on the tunnel, not its public one", addr)
	}
	return nil
}

// asksIMDS is false while the settings that decide it have problems.
func (c *config) asksIMDS() bool {
	if c.layer.Has(settings.IMDSEndpoint) {
		return c.imdsEndpoint != "" && (c.cloud == settings.CloudAWS || c.cloud == settings.CloudAuto)
	}
	return c.cloud == settings.CloudAWS || c.cloud == settings.CloudAuto && imds.OnEC2()
}

var (
	staticSettings = []settings.Name{settings.Server, settings.Token, settings.TokenFile, settings.WGConfig}
	hubSettings    = []settings.Name{settings.Hub, settings.HubFingerprint, settings.Invite, settings.InviteFile}
)

// enrols reports whether the settings ask for a join through a hub.
func (c *config) enrols() bool { return slices.ContainsFunc(hubSettings, c.layer.Has) }

// namesCluster reports whether the settings say anything about what to join.
func (c *config) namesCluster() bool {
	return c.enrols() || slices.ContainsFunc(staticSettings, c.layer.Has)
}

// withMissing adds the settings that a join needs and lacks, unless a problem so far may be the reason.
func (c *config) withMissing(problems fault.Problems) fault.Problems {
	if slices.ContainsFunc(problems, func(p fault.Problem) bool { return p.Source == "" }) {
		return problems // A whole source could not be read.
	}
	need := func(advice string, names ...settings.Name) {
		reported := slices.ContainsFunc(problems, func(p fault.Problem) bool { return slices.Contains(names, settings.Name(p.Field)) })
		if !reported && !slices.ContainsFunc(names, c.layer.Has) {
			problems = append(problems, fault.Problem{Field: string(names[0]), Message: "is missing; " + advice})
		}
	}
	if c.enrols() {
		need("give the hub's address, as `wgjoin hub user-data` or `wgjoin hub invite` prints it", settings.Hub)
		need("give the sha256:... that `wgjoin hub user-data` or `wgjoin hub invite` prints", settings.HubFingerprint)
		return problems
	}
	need("give hub, or the k3s server's URL on the tunnel, such as https://10.207.0.1:6443", settings.Server)
	need("give token-file or token; make one on the server with: k3s token create", settings.Token, settings.TokenFile)
	need("give the wg-quick file that connects this machine to the server", settings.WGConfig)
	return problems
}

// hubConfig is the settings of an enrolled join.
type hubConfig struct {
	address      string
	fingerprints []protocol.Fingerprint
	invite       protocol.Invite
}

func parseHubConfig(c *settings.Checker) hubConfig {
	h := hubConfig{address: settings.Field(c, settings.Hub, protocol.ParseAddress), invite: settings.Field(c, settings.Invite, protocol.ParseInvite)}
	for _, text := range c.Layer[settings.HubFingerprint].Items {
		fingerprint, err := protocol.ParseFingerprint(text)
		c.Add(settings.HubFingerprint, err)
		h.fingerprints = append(h.fingerprints, fingerprint)
	}
	if i := slices.IndexFunc(staticSettings, c.Layer.Has); i >= 0 && slices.ContainsFunc(hubSettings, c.Layer.Has) {
		c.Add(staticSettings[i], errors.New("is for a static join, and a hub is set too; keep one way to join (`wgjoin down` forgets the saved one)"))
	}
	return h
}
