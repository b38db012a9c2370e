package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

const (
	ownName = "50-wgjoin.yaml"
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
}

func (c ownConfig) marshal() ([]byte, error) {
	data, err := yaml.Marshal(c)
	return append([]byte("# Written by wgjoin, which replaces it. Put your own keys in another file.\n"), data...), err
}

// server is the k3s server on this machine, as the operator has it or as it will be.
type server struct {
	command systemd.Command
	// flags are those in force but for ours: files first, then the unit's.
	flags                  []k3s.Setting
	own                    ownConfig
	ownPath, name, dataDir string
	port                   int
	hasRun, usesEtcd       bool
	api                    *k3s.Server
}

func surveyServer(root host.Root) (*server, error) {
	command, err := systemd.K3sServer.Command(string(root))
	if err != nil {
		return nil, err
	}
	s := &server{command: command}
	var unitFlags []k3s.Flag
	if words := command.Words; len(words) > 1 && words[1] == "server" {
		unitFlags, err = k3s.ParseFlags(words[2:])
	} else if len(words) > 0 {
		err = errors.New("it does not run `k3s server`")
	}
	if err != nil {
		return nil, fault.Problems{{Field: "ExecStart", Source: string(systemd.K3sServer), Message: err.Error()}}
	}
	path := root.At(cmp.Or(command.Env["K3S_CONFIG_FILE"], k3s.LastFlag(unitFlags, k3s.FlagConfig), k3s.DefaultConfig))
	s.ownPath = filepath.Join(path+".d", ownName)
	if s.flags, err = k3s.ReadConfig(path, s.ownPath); err != nil && !errors.Is(err, fs.ErrPermission) {
		return nil, fault.Problems{{Field: "k3s's config", Message: err.Error()}}
	}
	for _, flag := range unitFlags {
		s.flags = append(s.flags, k3s.Setting{Flag: flag, File: string(systemd.K3sServer), Appends: true})
	}
	if data, err := os.ReadFile(s.ownPath); err == nil {
		_ = yaml.Unmarshal(data, &s.own) // If it is damaged, it is written anew.
	}

	hostname, err := os.Hostname()
	s.name = strings.ToLower(cmp.Or(s.value(k3s.FlagNodeName), command.Env["K3S_NODE_NAME"], hostname))
	s.dataDir = cmp.Or(s.value(k3s.FlagDataDir), command.Env["K3S_DATA_DIR"], k3s.DefaultDataDir)
	s.port, _ = strconv.Atoi(cmp.Or(s.value(k3s.FlagHTTPSListenPort), "6443")) // The config's check reports a bad one.
	s.hasRun, s.api = root.Has(s.dataDir+"/server/tls/server-ca.crt"), k3s.NewServer(root.At(s.dataDir), s.port)
	// k3s makes db/etcd, with a file "name" in it, on SQLite too.
	s.usesEtcd = root.Has(s.dataDir+"/server/db/etcd/member") ||
		s.hasRun && (s.on(k3s.FlagClusterInit) || command.Env["K3S_CLUSTER_INIT"] == "true") ||
		s.hasRun && s.value(k3s.FlagServer) != ""
	return s, err
}

func (s *server) settings(subject k3s.FlagName) []k3s.Setting {
	return slices.DeleteFunc(slices.Clone(s.flags), func(f k3s.Setting) bool {
		name, _ := f.Subject()
		return name != subject
	})
}

func (s *server) value(subject k3s.FlagName) string {
	return k3s.LastFlag(k3s.FlagsOf(s.flags), subject)
}

func (s *server) on(name k3s.FlagName) bool {
	all := s.settings(name)
	return len(all) > 0 && (all[len(all)-1].Bare || strings.EqualFold(all[len(all)-1].Value, "true"))
}

// list returns the items of a flag that may be repeated, or hold commas.
func (s *server) list(name k3s.FlagName) (items []string) {
	for _, setting := range s.settings(name) {
		_, value := setting.Subject()
		items = append(items, strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })...)
	}
	return items
}

// found returns the hub's settings that follow from k3s's flags.
func (s *server) found() settings.Layer {
	layer := settings.Layer{}
	layer.Set(settings.K3sDataDir, "k3s", s.dataDir)
	layer.Set(settings.K3sPort, "k3s", strconv.Itoa(s.port))
	layer.Set(settings.PodRanges, "k3s", cmp.Or(strings.Join(s.list(k3s.FlagClusterCIDR), ","), "10.42.0.0/16"))
	layer.Set(settings.ServiceRanges, "k3s", cmp.Or(strings.Join(s.list(k3s.FlagServiceCIDR), ","), "10.43.0.0/16"))
	return layer
}

// ServerNode returns the name of the k3s server's Node, and whether it runs no pods.
func ServerNode(root host.Root) (name string, agentless bool, err error) {
	s, err := surveyServer(root)
	if err != nil {
		return "", false, err
	}
	return s.name, s.on(k3s.FlagDisableAgent), nil
}

// wanted returns our drop-in for this hub, and what in the operator's flags stands against it.
func (s *server) wanted(c config.Config) (own ownConfig, problems fault.Problems) {
	conflict := func(name k3s.FlagName, text string) {
		all := s.settings(name)
		problems.Add(string(name), all[len(all)-1].File, errors.New(text))
	}
	unlessSet := func(name k3s.FlagName, want string) string {
		have := s.list(name)
		if len(have) == 0 {
			return want
		}
		if have[0] != want {
			conflict(name, fmt.Sprintf("is %s, and the hub needs %s; change or remove it there", have[0], want))
		}
		return ""
	}
	address := c.Address.Addr().String()
	own.AdvertiseAddress, own.NodeIP = unlessSet(k3s.FlagAdvertiseAddress, address), unlessSet(k3s.FlagNodeIP, address)
	own.FlannelIface = unlessSet(k3s.FlagFlannelIface, c.Interface)
	// Without node-ip, k3s takes the address of flannel's interface.
	if s.usesEtcd && own.NodeIP != "" && s.own.NodeIP != address && own.FlannelIface != "" {
		problems.Add(string(k3s.FlagNodeIP), "", fmt.Errorf("would become %s, but this server is an etcd member, "+
			"which cannot start at a new address; move it with k3s's --cluster-reset first", address))
	}
	if bind := s.value(k3s.FlagBindAddress); bind != "" && bind != "0.0.0.0" && bind != "::" {
		conflict(k3s.FlagBindAddress, "keeps the API off the tunnel or off loopback; "+
			"remove it: the hub closes that port on the public interface")
	}
	if s.on(k3s.FlagFlannelExternalIP) {
		conflict(k3s.FlagFlannelExternalIP, "would send pod traffic outside the tunnel; remove it")
	}
	if strings.HasPrefix(s.value(k3s.FlagFlannelBackend), "wireguard") && (c.Port == 51820 || c.Port == 51821) {
		conflict(k3s.FlagFlannelBackend, fmt.Sprintf("uses UDP %d too; give the hub another --port", c.Port))
	}

	hasSAN := func(san string) bool { return slices.Contains(s.list(k3s.FlagTLSSAN), san) }
	own.TLSSAN = slices.DeleteFunc([]string{c.PublicAddress, address}, hasSAN)
	isLB := func(label string) bool { return strings.HasPrefix(label, lbLabel+"=") }
	if !slices.ContainsFunc(s.list(k3s.FlagNodeLabel), isLB) {
		own.NodeLabel = []string{lbLabel + "=true"}
	}
	// A Node that exists has its ID for good, so only a server that never ran gets one here.
	if own.KubeletArg = s.own.KubeletArg; s.value(k3s.FlagProviderID) != "" {
		own.KubeletArg = nil
	} else if !s.hasRun {
		own.KubeletArg = []string{"provider-id=" + string(k3sinstall.ExternalProviderID(s.name))}
	}
	return own, append(problems, s.discards(own)...)
}

// discards reports the drop-ins after ours whose plain keys would throw away what we append.
func (s *server) discards(own ownConfig) (problems fault.Problems) {
	ours := map[k3s.FlagName][]string{
		k3s.FlagTLSSAN: own.TLSSAN, k3s.FlagNodeLabel: own.NodeLabel, k3s.FlagKubeletArg: own.KubeletArg,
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
