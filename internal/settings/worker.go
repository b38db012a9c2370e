package settings

// The names of a worker's settings. OfWorker says what each means.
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

// DefaultWGPort is a worker's UDP port while it has direct paths. It is not WireGuard's usual port, which flannel or
// another tunnel may want later.
const DefaultWGPort = 51822

// OfWorker returns a worker's settings.
func OfWorker() Table {
	return Table{command: "wgjoin up", All: []Definition{
		{Name: Server, Also: "K3S_URL", Help: "`URL` of the k3s server on the tunnel, such as https://10.207.0.1:6443"},
		{Name: Token, Also: "K3S_TOKEN", Help: "k3s join `token`; as a flag, other users can see it"},
		{
			Name:   TokenFile,
			Also:   "K3S_TOKEN_FILE",
			FileOf: Token,
			Help:   "`file` that holds the token, or - for standard input",
		},
		{Name: WGConfig, Help: "wg-quick `file`, or - for standard input; in YAML, also its text"},
		{
			Name:             Hub,
			Shape:            CommaList,
			MergedAsOneValue: true,
			Help:             "`host:port` of a hub, in place of the four above; the port is 51820 unless given",
		},
		{Name: HubFingerprint, Shape: CommaList, Help: "`sha256:...` of the hub's key; any one of several will do"},
		{
			Name:    Invite,
			Unsaved: true,
			Help:    "`invite` from the hub, unless it allows the instance's role; as a flag, other users can see it",
		},
		{
			Name:    InviteFile,
			Unsaved: true,
			FileOf:  Invite,
			Help:    "`file` that holds the invite, or - for standard input",
		},
		{Name: WGInterface, Default: "wg0", Help: "`name` of the tunnel's link"},
		{Name: WGMTU, Help: "the tunnel's MTU in `bytes`; unset, the file's or the hub's, else 1420"},
		{Name: WGPort, Shape: Number, Help: "the tunnel's UDP `port`; unset, 51822 with direct paths, else any"},
		{
			Name:    DirectPaths,
			Shape:   Bool,
			Default: "true",
			Help:    "send to other enrolled workers without the hub, where that works",
		},
		{Name: Cloud, Default: "auto", Choices: []string{"auto", "aws", "none"},
			Help: "`aws`, none (IMDS is never asked) or auto"},
		{
			Name: IMDSEndpoint,
			Also: "AWS_EC2_METADATA_SERVICE_ENDPOINT",
			Help: "`URL` of the instance metadata service, if not EC2's usual one",
		},
		{
			Name: NodeName,
			Also: "K3S_NODE_NAME",
			Help: "the Node's `name`; unset, the one it joined with, else the instance ID, else the hostname",
		},
		{Name: ProviderID, Choices: []string{"none"},
			Help: "the Node's provider `ID`, or none to leave it to k3s; unset, aws:///ZONE/INSTANCE on EC2"},
		{Name: NodeExternalIP, Choices: []string{"none"},
			Help: "the Node's external `address`, or none; unset, the instance's public IPv4"},
		{Name: NodeLabel, Shape: CommaList, Help: "`key=value` label for the Node"},
		{Name: NodeTaint, Shape: CommaList, Help: "`key=value:Effect` taint for the Node"},
		{Name: KubeletArg, Shape: List, Help: "`name=value` argument for the kubelet"},
		{Name: K3sArg, Shape: List, Help: "further `--flag=value` for k3s agent; INSTALL_K3S_EXEC adds to these"},
		{
			Name: K3sVersion,
			Also: "INSTALL_K3S_VERSION",
			Help: "`version` to download if k3s is missing; unset, the server's",
		},
		{
			Name: K3sChannel,
			Also: "INSTALL_K3S_CHANNEL",
			Help: "`channel` to download from; unset, stable if the server does not tell its version",
		},
		{
			Name:    K3sChannelURL,
			Also:    "INSTALL_K3S_CHANNEL_URL",
			Default: "https://update.k3s.io/v1-release/channels",
			Help:    "`URL` of the channel server",
		},
		{
			Name:    K3sMirror,
			Default: "https://github.com/k3s-io/k3s/releases/download",
			Help:    "`URL` that holds VERSION/k3s and its checksum file",
		},
		{Name: ECR, Shape: Bool, Default: "true", Help: "on EC2, pull images from ECR with the instance's role"},
		{
			Name:    Firewall,
			Shape:   Bool,
			Default: "true",
			Help:    "close overlay ports outside the tunnel, and TCP 10250 on the public interfaces",
		},
		{
			Name:    StartK3s,
			Shape:   Bool,
			Default: "true",
			Help:    "false brings up the tunnel and writes the install env, and leaves k3s to you",
		},
		{
			Name:    DrainOnRebalance,
			Shape:   Bool,
			Default: "false",
			Help:    "drain when EC2 recommends a rebalance, before any spot notice",
		},
		{
			Name:    DrainTimeout,
			Default: "2m",
			Help:    "`duration` for which disruption budgets hold in a scale-in and in down",
		},
		{
			Name:    Timeout,
			Default: "10m",
			Unsaved: true,
			Help:    "`duration` that up waits; the service itself never gives up",
		},
	}}
}
