// Package settings defines wgjoin's settings once, and reads them from flags,
// the environment, the config file and user data. It knows their shapes, not their meaning.
package settings

import (
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

// Name serves as flag, YAML key and, in upper case, environment variable.
type Name string

// A worker's settings.
const (
	Server           Name = "server"
	Token            Name = "token"
	TokenFile        Name = "token-file"
	WGConfig         Name = "wg-config"
	Hub              Name = "hub"
	HubFingerprint   Name = "hub-fingerprint"
	Invite           Name = "invite"
	InviteFile       Name = "invite-file"
	WGInterface      Name = "wg-interface"
	WGMTU            Name = "wg-mtu"
	WGPort           Name = "wg-port"
	DirectPaths      Name = "direct-paths"
	Cloud            Name = "cloud"
	IMDSEndpoint     Name = "imds-endpoint"
	NodeName         Name = "node-name"
	ProviderID       Name = "provider-id"
	NodeExternalIP   Name = "node-external-ip"
	NodeLabel        Name = "node-label"
	NodeTaint        Name = "node-taint"
	KubeletArg       Name = "kubelet-arg"
	K3sArg           Name = "k3s-arg"
	K3sVersion       Name = "k3s-version"
	K3sChannel       Name = "k3s-channel"
	K3sChannelURL    Name = "k3s-channel-url"
	K3sMirror        Name = "k3s-mirror"
	ECR              Name = "ecr"
	Firewall         Name = "firewall"
	StartK3s         Name = "start-k3s"
	DrainOnRebalance Name = "drain-on-rebalance"
	DrainTimeout     Name = "drain-timeout"
	Timeout          Name = "timeout"
)

// DefaultWGPort is for direct paths. It is not WireGuard's usual one, which flannel or another tunnel may want later.
const DefaultWGPort = 51822

// Shape is the form that a setting's value has.
type Shape int

// The shapes.
const (
	Text Shape = iota
	Bool
	Number
	// List items hold no whitespace, so a variable separates them with it.
	List
	// CommaList items hold no commas either.
	CommaList
)

// Definition is one setting.
type Definition struct {
	Name    Name
	Shape   Shape
	Default string
	// Help names the value between backquotes, as the flag package expects.
	Help string
	// Also is another program's variable that is read when wgjoin's own is unset.
	Also string
	// FileOf is the setting whose value this one's file holds.
	FileOf Name
	// Choices are offered by shell completion.
	Choices []string
	// Unsaved settings apply to one call, and `up` does not keep them.
	Unsaved bool
	// Whole marks a list that took one value in the first release. It is merged as one value is, and one item is
	// saved as a text, which that release can read.
	Whole bool
}

// IsList reports whether the setting has any number of items.
func (d Definition) IsList() bool { return d.Shape == List || d.Shape == CommaList }

// Table is the settings of a worker or of the hub.
type Table struct {
	// All is in the order of the manual.
	All []Definition
	// command takes them as flags, and saves them.
	command string
}

// OfWorker returns a worker's settings.
func OfWorker() Table {
	return Table{command: "wgjoin up", All: []Definition{
		{Name: Server, Also: "K3S_URL", Help: "`URL` of the k3s server on the tunnel, such as https://10.207.0.1:6443"},
		{Name: Token, Also: "K3S_TOKEN", Help: "k3s join `token`; as a flag, other users can see it"},
		{Name: TokenFile, Also: "K3S_TOKEN_FILE", FileOf: Token,
			Help: "`file` that holds the token, or - for standard input"},
		{Name: WGConfig, Help: "wg-quick `file`, or - for standard input; in YAML, also its text"},
		{Name: Hub, Shape: CommaList, Whole: true,
			Help: "`host:port` of a hub, in place of the four above; the port is 51820 unless given"},
		{Name: HubFingerprint, Shape: CommaList, Help: "`sha256:...` of the hub's key; any one of several will do"},
		{Name: Invite, Unsaved: true,
			Help: "`invite` from the hub, unless it allows the instance's role; as a flag, other users can see it"},
		{Name: InviteFile, Unsaved: true, FileOf: Invite,
			Help: "`file` that holds the invite, or - for standard input"},
		{Name: WGInterface, Default: "wg0", Help: "`name` of the tunnel's link"},
		{Name: WGMTU, Help: "the tunnel's MTU in `bytes`; unset, the file's or the hub's, else 1420"},
		{Name: WGPort, Shape: Number, Help: "the tunnel's UDP `port`; unset, 51822 with direct paths, else any"},
		{Name: DirectPaths, Shape: Bool, Default: "true",
			Help: "send to other enrolled workers without the hub, where that works"},
		{Name: Cloud, Default: "auto", Choices: []string{"auto", "aws", "none"},
			Help: "`aws`, none (IMDS is never asked) or auto"},
		{Name: IMDSEndpoint, Also: "AWS_EC2_METADATA_SERVICE_ENDPOINT",
			Help: "`URL` of the instance metadata service, if not EC2's usual one"},
		{Name: NodeName, Also: "K3S_NODE_NAME",
			Help: "the Node's `name`; unset, the one it joined with, else the instance ID, else the hostname"},
		{Name: ProviderID, Choices: []string{"none"},
			Help: "the Node's provider `ID`, or none to leave it to k3s; unset, aws:///ZONE/INSTANCE on EC2"},
		{Name: NodeExternalIP, Choices: []string{"none"},
			Help: "the Node's external `address`, or none; unset, the instance's public IPv4"},
		{Name: NodeLabel, Shape: CommaList, Help: "`key=value` label for the Node"},
		{Name: NodeTaint, Shape: CommaList, Help: "`key=value:Effect` taint for the Node"},
		{Name: KubeletArg, Shape: List, Help: "`name=value` argument for the kubelet"},
		{Name: K3sArg, Shape: List, Help: "further `--flag=value` for k3s agent; INSTALL_K3S_EXEC adds to these"},
		{Name: K3sVersion, Also: "INSTALL_K3S_VERSION",
			Help: "`version` to download if k3s is missing; unset, the server's"},
		{Name: K3sChannel, Also: "INSTALL_K3S_CHANNEL",
			Help: "`channel` to download from; unset, stable if the server does not tell its version"},
		{Name: K3sChannelURL, Also: "INSTALL_K3S_CHANNEL_URL", Default: "https://update.k3s.io/v1-release/channels",
			Help: "`URL` of the channel server"},
		{Name: K3sMirror, Default: "https://github.com/k3s-io/k3s/releases/download",
			Help: "`URL` that holds VERSION/k3s and its checksum file"},
		{Name: ECR, Shape: Bool, Default: "true", Help: "on EC2, pull images from ECR with the instance's role"},
		{Name: Firewall, Shape: Bool, Default: "true",
			Help: "close overlay ports outside the tunnel, and TCP 10250 on the public interfaces"},
		{Name: StartK3s, Shape: Bool, Default: "true",
			Help: "false brings up the tunnel and writes the install env, and leaves k3s to you"},
		{Name: DrainOnRebalance, Shape: Bool, Default: "false",
			Help: "drain when EC2 recommends a rebalance, before any spot notice"},
		{Name: DrainTimeout, Default: "2m",
			Help: "`duration` for which disruption budgets hold in a scale-in and in down"},
		{Name: Timeout, Default: "10m", Unsaved: true,
			Help: "`duration` that up waits; the service itself never gives up"},
	}}
}

// Variable returns the setting's own environment variable.
func (n Name) Variable() string {
	return "WGJOIN_" + strings.ToUpper(strings.ReplaceAll(string(n), "-", "_"))
}

// lookup knows the settings of both sides. One that both have has the same shape in each.
func lookup(name Name) Definition {
	d, _ := ofBoth().lookup(name)
	return d
}

var ofBoth = sync.OnceValue(func() Table { return Table{All: append(OfWorker().All, OfInit().All...)} })

func (t Table) lookup(name Name) (Definition, bool) {
	if i := slices.IndexFunc(t.All, func(d Definition) bool { return d.Name == name }); i >= 0 {
		return t.All[i], true
	}
	return Definition{}, false
}

// WithDefaults returns layer with this table's default for each setting that it lacks.
func (t Table) WithDefaults(layer Layer) Layer {
	layer = Merge(layer)
	for _, d := range t.All {
		if !layer.Has(d.Name) && d.Default != "" {
			layer.Set(d.Name, "", d.Default)
		}
	}
	return layer
}

// Nearest returns the setting that key was probably meant to be, or "" if none is close.
func (t Table) Nearest(key string) Name {
	key = strings.TrimLeft(strings.ToLower(strings.ReplaceAll(key, "_", "-")), "-")
	best, least := Name(""), max(2, len(key)/3)+1
	for _, d := range t.All {
		cost := levenshtein.ComputeDistance(key, string(d.Name))
		if part := strings.TrimSuffix(key, "s"); len(part) > 2 && strings.HasSuffix(string(d.Name), "-"+part) {
			cost = min(cost, 2)
		}
		if key == strings.ToLower(strings.ReplaceAll(d.Also, "_", "-")) && key != "" {
			cost = 0
		}
		if cost < least {
			best, least = d.Name, cost
		}
	}
	return best
}
