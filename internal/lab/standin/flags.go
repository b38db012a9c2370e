// Package standin plays k3s in tests, where the real one cannot be had. It follows k3s's
// flags, files, tokens and status codes, and shares no code with the product.
// With Kubernetes' own binaries in /opt/kube/bin it runs those; without, it keeps Nodes in memory.
// With flannel in /opt/flannel too, it runs pods.
package standin

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Version is the release that the stand-in claims to be.
const Version = "v1.34.3+k3s1"

// VersionVariable makes it claim another. A real kubelet can follow only within its own patch release.
const VersionVariable = "STANDIN_VERSION"

func version() string { return cmp.Or(os.Getenv(VersionVariable), Version) }

const kubeBin = "/opt/kube/bin"

var (
	agentFlags = []string{
		"server", "token", "token-file", "node-ip", "node-external-ip", "flannel-iface", "node-name", "node-label",
		"node-taint", "kubelet-arg", "kube-proxy-arg", "data-dir", "snapshotter", "resolv-conf", "debug", "selinux",
	}
	// criticalSwitches are those that all servers must share.
	criticalSwitches = []string{
		"disable-cloud-controller", "disable-helm-controller", "disable-network-policy", "secrets-encryption",
		"embedded-registry", "supervisor-metrics", "flannel-external-ip", "flannel-ipv6-masq",
		"flannel-ip-masq-disable-random-fully",
	}
	serverFlags = slices.Concat([]string{
		"agent-token", "tls-san", "advertise-address", "https-listen-port", "cluster-cidr", "service-cidr",
		"disable", "disable-agent", "cluster-init", "write-kubeconfig-mode", "kube-controller-manager-arg",
		"flannel-backend", "kube-apiserver-arg", "cluster-reset", "cluster-dns", "cluster-domain",
		"egress-selector-mode", "secrets-encryption-provider", "disable-kube-proxy",
	}, criticalSwitches, agentFlags)
	switches = append([]string{
		"debug", "selinux", "disable-agent", "cluster-init", "cluster-reset", "disable-kube-proxy",
	}, criticalSwitches...)
	variables = map[string]string{
		"server": "K3S_URL", "token": "K3S_TOKEN", "token-file": "K3S_TOKEN_FILE", "node-name": "K3S_NODE_NAME",
		"cluster-init": "K3S_CLUSTER_INIT",
	}
)

// Flags holds each flag's values: those from config files, then those from the command line.
type Flags map[string][]string

func (f Flags) last(name, fallback string) string {
	if values := f[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	if value := os.Getenv(variables[name]); value != "" {
		return value
	}
	return fallback
}

func (f Flags) dataDir() string { return f.last("data-dir", "/var/lib/rancher/k3s") }

func (f Flags) on(name string) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(f.last(name, "")))
}

func (f Flags) port() string { return f.last("https-listen-port", "6443") }

func (f Flags) nodeName() string { return strings.ToLower(f.last("node-name", must(os.Hostname()))) }

func (f Flags) token() string {
	if file := f.last("token-file", ""); file != "" {
		return strings.TrimSpace(string(must(os.ReadFile(file))))
	}
	return f.last("token", "")
}

// arguments returns what a flag such as kubelet-arg makes of k3s's own arguments for that program, each of which is
// name=value. As in k3s, name=value replaces k3s's own, name+=value follows it, and name-=value goes before it.
func (f Flags) arguments(flag string, own ...string) []string {
	values, isOwn := map[string][]string{}, map[string]bool{}
	for _, arg := range own {
		name, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		values[name], isOwn[name] = []string{value}, true
	}
	for _, arg := range f[flag] {
		key, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		name := strings.TrimRight(key, "+-")
		switch {
		case strings.HasSuffix(key, "-"):
			values[name] = append([]string{value}, values[name]...)
		case key == name && isOwn[name]:
			values[name] = []string{value}
		default:
			values[name] = append(values[name], value)
		}
		delete(isOwn, strings.TrimRight(key, "+-"))
	}
	var args []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		for _, value := range values[name] {
			args = append(args, "--"+name+"="+value)
		}
	}
	return args
}

// parseFlags reads k3s's config files and then args, for "server" or "agent".
func parseFlags(role string, args []string) (Flags, error) {
	known := agentFlags
	if role == "server" {
		known = serverFlags
	}
	flags, err := readConfigFiles(known)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(args); i++ {
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		switch {
		case !strings.HasPrefix(args[i], "-") || !slices.Contains(known, name):
			return nil, fmt.Errorf("flag provided but not defined: -%s", name)
		case hasValue:
		case slices.Contains(switches, name):
			value = "true"
		case i+1 == len(args):
			return nil, fmt.Errorf("flag needs an argument: -%s", name)
		default:
			i++
			value = args[i]
		}
		flags[name] = append(flags[name], value)
	}
	for _, name := range []string{"node-ip", "node-external-ip"} {
		if list := flags.list(name); len(list) > 2 || len(list) == 2 && isIPv6(list[0]) == isIPv6(list[1]) {
			return nil, fmt.Errorf("invalid %s: %v holds two addresses of one family", name, flags[name])
		}
	}
	return flags, nil
}

func readConfigFiles(known []string) (Flags, error) {
	flags := Flags{}
	dropIns, _ := filepath.Glob("/etc/rancher/k3s/config.yaml.d/*.y*ml")
	for _, path := range append([]string{"/etc/rancher/k3s/config.yaml"}, dropIns...) {
		data, _ := os.ReadFile(path)
		var keys map[string]yaml.Node
		if err := yaml.Unmarshal(data, &keys); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for key, node := range keys {
			name, appends := strings.CutSuffix(key, "+")
			values := []string{node.Value}
			if node.Kind == yaml.SequenceNode {
				if err := node.Decode(&values); err != nil {
					return nil, fmt.Errorf("%s: %w", path, err)
				}
			}
			if appends {
				values = append(flags[name], values...)
			}
			if slices.Contains(known, name) {
				flags[name] = values
			}
		}
	}
	return flags, nil
}
