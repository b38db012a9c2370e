package setup

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	ownName = "50-wgjoin.yaml"
	// argsName comes last, as flags on a command line would.
	argsName = "zz-wgjoin-args.yaml"
	// lbLabel keeps ServiceLB on the nodes that have it, or workers that come and go would publish their addresses.
	lbLabel = "svccontroller.k3s.cattle.io/enablelb"
)

// ownConfig is our drop-in to k3s's config. It holds only what nothing else sets: a node-ip given twice stops k3s.
type ownConfig struct {
	TLSSAN           []string `yaml:"tls-san+,omitempty"`
	AdvertiseAddress string   `yaml:"advertise-address,omitempty"`
	NodeIP           string   `yaml:"node-ip,omitempty"`
	FlannelIface     string   `yaml:"flannel-iface,omitempty"`
	KubeletArg       []string `yaml:"kubelet-arg+,omitempty"`
	NodeLabel        []string `yaml:"node-label+,omitempty"`
	APIServerArg     []string `yaml:"kube-apiserver-arg+,omitempty"`
}

func (c ownConfig) marshal() ([]byte, error) {
	data, err := yaml.Marshal(c)
	return append([]byte("# Written by wgjoin, which replaces it. Put your own keys in another file.\n"), data...), err
}

// wanted returns our drop-in for this hub, and what in the operator's flags stands against it.
func (s *server) wanted(c config.Config) (own ownConfig, problems fault.Problems) {
	conflict := func(name k3s.FlagName, text string) { problems = append(problems, s.problem(name, text)) }
	unlessSet := func(name k3s.FlagName, want string) string {
		have := s.list(name)
		if len(have) == 0 {
			return want
		}
		if needed := strings.Split(want, ","); !slices.Equal(have[:min(len(have), len(needed))], needed) {
			conflict(name, fmt.Sprintf("is %s, and the hub needs %s; change or remove it there",
				strings.Join(have, ","), want))
		}
		return ""
	}
	address := c.Address.Addr().String()
	nodeIP := address
	if c.Address6.IsValid() {
		nodeIP += "," + c.Address6.Addr().String()
	}
	own.AdvertiseAddress, own.NodeIP = unlessSet(k3s.FlagAdvertiseAddress, address), unlessSet(k3s.FlagNodeIP, nodeIP)
	own.FlannelIface = unlessSet(k3s.FlagFlannelIface, c.Interface)
	// Without node-ip, k3s takes the address of flannel's interface.
	if s.usesEtcd && own.NodeIP != "" && strings.Split(s.own.NodeIP, ",")[0] != address && own.FlannelIface != "" {
		problems.Add(string(k3s.FlagNodeIP), "", fmt.Errorf("would become %s, but this server is an etcd member, "+
			"which cannot start at a new address; move it with k3s's --cluster-reset first", address))
	}
	problems = append(problems, s.unworkable(c)...)
	if bind := s.value(k3s.FlagBindAddress); bind != "" && bind != "0.0.0.0" && bind != "::" {
		conflict(k3s.FlagBindAddress, "keeps the API off the tunnel or off loopback; "+
			"remove it: the hub closes that port on the public interface")
	}

	hasSAN := func(san string) bool { return slices.Contains(s.list(k3s.FlagTLSSAN), san) }
	own.TLSSAN = slices.DeleteFunc([]string{c.PublicAddress, address}, hasSAN)
	isLB := func(label string) bool { return strings.HasPrefix(label, lbLabel+"=") }
	if !slices.ContainsFunc(s.list(k3s.FlagNodeLabel), isLB) {
		own.NodeLabel = []string{lbLabel + "=true"}
	}
	// A Node that exists has its ID for good, so only a server that never ran gets one here.
	own.KubeletArg = s.own.KubeletArg
	if s.value(k3s.FlagProviderID) != "" {
		own.KubeletArg = nil
	} else if !s.hasRun {
		own.KubeletArg = madeUpID(s.name)
	}
	for _, issuer := range c.Issuers { // The - puts it before k3s's own and those so far, and the first one signs.
		own.APIServerArg = append(own.APIServerArg, issuerArg+"-="+issuer)
	}
	return own, append(problems, s.discards(own)...)
}

func madeUpID(nodeName string) []string {
	return []string{"provider-id=" + string(k3sinstall.ExternalProviderID(nodeName))}
}

// problem is one with a flag that is set.
func (s *server) problem(name k3s.FlagName, text string) fault.Problem {
	all := s.settings(name)
	return fault.Problem{Field: string(name), Source: all[len(all)-1].File, Message: text}
}

// unworkable reports the pod networks that cannot run over the hub's tunnel.
func (s *server) unworkable(c config.Config) (problems fault.Problems) {
	refuse := func(name k3s.FlagName, text string) { problems = append(problems, s.problem(name, text)) }
	if s.on(k3s.FlagFlannelExternalIP) {
		refuse(k3s.FlagFlannelExternalIP, "would send pod traffic outside the tunnel; remove it")
	}
	if backend := s.value(k3s.FlagFlannelBackend); backend == k3s.HostGateway {
		refuse(k3s.FlagFlannelBackend, "host-gw sends pods' packets as they are, and the hub's tunnel carries "+
			"only the nodes' addresses; use vxlan, which is the default")
	} else if k3s.BackendUses(backend, c.Port) {
		refuse(k3s.FlagFlannelBackend, fmt.Sprintf("uses UDP %d too; give the hub another --port", c.Port))
	}
	for _, setting := range s.flags {
		problems.Add(string(setting.Name), setting.File, setting.CheckVPN())
	}
	needIPv4First := func(flag k3s.FlagName, ranges []netip.Prefix) {
		if !kube.HasIPv4(ranges) {
			refuse(flag, "is IPv6 only, and nodes reach each other by IPv4; put an IPv4 range before it")
		} else if !ranges[0].Addr().Is4() {
			refuse(flag, "has IPv6 first, and the server advertises an IPv4 address; put the IPv4 range first")
		}
	}
	needIPv4First(k3s.FlagClusterCIDR, c.PodRanges)
	needIPv4First(k3s.FlagServiceCIDR, c.ServiceRanges)
	return append(problems, host.VPNVariables(s.unit, s.command)...)
}

// discards reports the drop-ins after ours whose plain keys would throw away what we append.
func (s *server) discards(own ownConfig) (problems fault.Problems) {
	ours := map[k3s.FlagName][]string{
		k3s.FlagTLSSAN: own.TLSSAN, k3s.FlagNodeLabel: own.NodeLabel, k3s.FlagKubeletArg: own.KubeletArg,
		k3s.FlagAPIServerArg: own.APIServerArg,
	}
	for _, setting := range s.flags {
		later := filepath.Dir(setting.File) == filepath.Dir(s.ownPath) && setting.File > s.ownPath
		if later && len(ours[setting.Name]) > 0 && !setting.Appends {
			problems.Add(string(setting.Name), setting.File,
				fmt.Errorf("would discard what %s adds; write it as %s+", ownName, setting.Name))
			delete(ours, setting.Name)
		}
	}
	return problems
}
