package spec

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// Settings are a worker's, checked. A field whose setting had a problem is zero.
type Settings struct {
	Layer settings.Layer
	// SourceWarnings are those of the config file and the user data.
	SourceWarnings []string
	// Static is for a join without a hub, and the next three for one with.
	Static       Access
	Hubs         []string
	Fingerprints []protocol.Fingerprint
	Invite       protocol.Invite

	Interface    string
	MTU, WGPort  int
	Cloud        settings.CloudChoice
	IMDSEndpoint string
	NodeName     string
	// These are nil if they are left to wgjoin, and point to zero for "none".
	ProviderID *k3sinstall.ProviderID
	ExternalIP *netip.Addr
	extraFlags

	Release                                                host.Release
	Firewall, DirectPaths, ECR, StartK3s, DrainOnRebalance bool
	Timeout, DrainTimeout                                  time.Duration
}

var (
	staticSettings = []settings.Name{settings.Server, settings.Token, settings.TokenFile, settings.WGConfig}
	hubSettings    = []settings.Name{settings.Hub, settings.HubFingerprint, settings.Invite, settings.InviteFile}
)

// ParseSettings checks a layer whose files have been read, and the words of INSTALL_K3S_EXEC.
func ParseSettings(layer settings.Layer, installExec []string) (Settings, fault.Problems) {
	c := &settings.Checker{Layer: layer}
	cfg := Settings{
		Layer: layer,
		Static: Access{
			Server: settings.Field(c, settings.Server, parseServer),
			Token:  settings.Field(c, settings.Token, k3sinstall.ParseToken),
			Link:   settings.Field(c, settings.WGConfig, parseWGQuick),
		},
		Interface:        settings.Field(c, settings.WGInterface, settings.ParseLinkName),
		MTU:              settings.Field(c, settings.WGMTU, settings.ParseMTU),
		WGPort:           settings.Field(c, settings.WGPort, settings.PortFrom(1)),
		DirectPaths:      settings.Field(c, settings.DirectPaths, settings.ParseBool),
		Cloud:            settings.Field(c, settings.Cloud, settings.ParseCloud),
		IMDSEndpoint:     settings.Field(c, settings.IMDSEndpoint, parseIMDSEndpoint),
		NodeName:         settings.Field(c, settings.NodeName, parseNodeName),
		ProviderID:       settings.Field(c, settings.ProviderID, orNone(k3sinstall.ParseProviderID)),
		ExternalIP:       settings.Field(c, settings.NodeExternalIP, orNone(parseExternalIP)),
		Firewall:         settings.Field(c, settings.Firewall, settings.ParseBool),
		ECR:              settings.Field(c, settings.ECR, settings.ParseBool),
		StartK3s:         settings.Field(c, settings.StartK3s, settings.ParseBool),
		Timeout:          settings.Field(c, settings.Timeout, parseTimeout),
		DrainOnRebalance: settings.Field(c, settings.DrainOnRebalance, settings.ParseBool),
		DrainTimeout:     settings.Field(c, settings.DrainTimeout, settings.ParseDuration),
		Release:          host.ReadRelease(c),
		Hubs:             settings.Distinct(c, settings.Hub, protocol.ParseAddress),
		Invite:           settings.Field(c, settings.Invite, protocol.ParseInvite),
		Fingerprints:     settings.Items(c, settings.HubFingerprint, protocol.ParseFingerprint),
	}
	if i := slices.IndexFunc(staticSettings, layer.Has); i >= 0 && cfg.Enrols() {
		c.Add(staticSettings[i], errors.New("is for a static join, and a hub is set too; "+
			"keep one way to join (`wgjoin down` forgets the saved one)"))
	}
	cfg.extraFlags = parseExtraFlags(c, installExec, !cfg.StartK3s)
	for _, d := range settings.OfWorker().All {
		if d.FileOf != "" && layer.Has(d.Name) && layer.Has(d.FileOf) {
			c.Add(d.Name, fmt.Errorf("%s is given too; keep one", d.FileOf))
		}
	}
	if link := cfg.Static.Link; link != nil {
		link.MTU = cmp.Or(cfg.MTU, link.MTU)
		if addr, err := netip.ParseAddr(cmp.Or(cfg.Static.Server, &url.URL{}).Hostname()); err == nil {
			c.Add(settings.Server, link.CheckServer(addr))
		}
	}
	return cfg, c.Problems
}

// Enrols reports whether the settings ask for a join through a hub.
func (c Settings) Enrols() bool { return slices.ContainsFunc(hubSettings, c.Layer.Has) }

// NamesCluster reports whether the settings say anything about what to join.
func (c Settings) NamesCluster() bool {
	return c.Enrols() || slices.ContainsFunc(staticSettings, c.Layer.Has)
}

// WithMissing adds the settings that a join needs and lacks, unless a problem so far may be the reason.
func (c Settings) WithMissing(problems fault.Problems) fault.Problems {
	if slices.ContainsFunc(problems, func(p fault.Problem) bool { return p.Source == "" }) {
		return problems // A whole source could not be read.
	}
	need := func(advice string, names ...settings.Name) {
		reported := func(p fault.Problem) bool { return slices.Contains(names, settings.Name(p.Field)) }
		if !slices.ContainsFunc(problems, reported) && !slices.ContainsFunc(names, c.Layer.Has) {
			problems.Add(string(names[0]), "", errors.New("is missing; "+advice))
		}
	}
	if c.Enrols() {
		need("give the hub's address, as `wgjoin hub user-data` or `wgjoin hub invite` prints it", settings.Hub)
		need("give the sha256:... that `wgjoin hub user-data` or `wgjoin hub invite` prints", settings.HubFingerprint)
		return problems
	}
	need("give hub, or the k3s server's URL on the tunnel, such as https://10.207.0.1:6443", settings.Server)
	need("give token-file or token; make one on the server with: k3s token create", settings.Token, settings.TokenFile)
	need("give the wg-quick file that connects this machine to the server", settings.WGConfig)
	return problems
}

// IgnoredKeys returns a warning if the wg-quick file has keys that wgjoin does not act on.
func (c Settings) IgnoredKeys() []string {
	if c.Static.Link == nil || len(c.Static.Link.Ignored) == 0 {
		return nil
	}
	keys := strings.Join(c.Static.Link.Ignored, ", ")
	return []string{"wg-config: wgjoin does not act on " + keys + "; if you need them, run the link with wg-quick"}
}

func orNone[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		if strings.EqualFold(text, "none") {
			return new(T), nil
		}
		value, err := parse(text)
		return &value, err
	}
}

func parseWGQuick(text string) (*netmap.NetMap, error) { return netmap.ParseWGQuick([]byte(text)) }

func parseServer(text string) (*url.URL, error) {
	if origin, ok := settings.ParseOrigin(text); ok && origin.Scheme == "https" {
		return origin, nil
	}
	return nil, errors.New("must be https://host:port and no more, such as https://10.207.0.1:6443")
}

func parseIMDSEndpoint(text string) (string, error) {
	if origin, ok := settings.ParseOrigin(text); ok {
		return origin.String(), nil
	}
	return "", errors.New("must be http://host or http://host:port, such as http://[fd00:ec2::254]")
}

func parseNodeName(text string) (string, error) {
	return strings.ToLower(text), k3s.CheckNodeName(strings.ToLower(text))
}

func parseExternalIP(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil || !addr.IsGlobalUnicast() || addr.Zone() != "" {
		return addr, fmt.Errorf("%.50q is not an address that others can reach; give one, or none", text)
	}
	return addr.Unmap(), nil
}

func parseTimeout(text string) (time.Duration, error) {
	timeout, err := settings.ParseDuration(text)
	if err == nil && timeout == 0 {
		err = errors.New("must be above zero, such as 90s or 10m")
	}
	return timeout, err
}
