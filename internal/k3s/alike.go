package k3s

import "slices"

// mustMatch are the flags that all servers of a cluster need alike. k3s refuses a server that differs in most of them.
// Agents and their lists of servers assume the port.
var mustMatch = []FlagName{
	FlagClusterCIDR, FlagServiceCIDR, "cluster-dns", "cluster-domain", "disable", "disable-cloud-controller",
	"disable-helm-controller", "disable-kube-proxy", "disable-network-policy", "secrets-encryption",
	"secrets-encryption-provider", "embedded-registry", "egress-selector-mode", "supervisor-metrics",
	FlagFlannelBackend, FlagFlannelExternalIP, "flannel-ipv6-masq", "flannel-ip-masq-disable-random-fully",
	FlagHTTPSListenPort,
}

// MustMatch reports whether all servers need this flag alike.
func (f FlagName) MustMatch() bool { return slices.Contains(mustMatch, f) }
