package k3s

import (
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

// KubeletLimits says which of the limits on what pods get the operator has set.
type KubeletLimits struct{ Reserves, Evicts bool }

// KubeletLimits looks at the operator's flags, and at the kubelet's config files, which any flag would override.
func (a Agent) KubeletLimits(flags []Flag) KubeletLimits {
	values := func(name string) []string { return Arguments(flags, FlagKubeletArg, name) }
	limits := KubeletLimits{
		Reserves: len(values("system-reserved"))+len(values("kube-reserved")) > 0,
		Evicts:   len(values("eviction-hard")) > 0,
	}
	var files []string
	for _, path := range values("config") {
		files = append(files, filepath.Join(a.Root, path))
	}
	for _, dir := range append(values("config-dir"), filepath.Join(a.DataDir, "agent/etc/kubelet.conf.d")) {
		found, _ := filepath.Glob(filepath.Join(a.Root, dir, "*.conf")) // A path that is no pattern has none.
		files = append(files, found...)
	}
	// k3s writes these at each start: its defaults, and its copy of the config that a flag names.
	written := []string{"00-k3s-defaults.conf", "10-cli-config.conf"}
	for _, path := range files {
		var config struct {
			System map[string]string `yaml:"systemReserved"`
			Kube   map[string]string `yaml:"kubeReserved"`
			Hard   map[string]string `yaml:"evictionHard"`
		}
		if data, err := textfile.Read(path); err == nil && !slices.Contains(written, filepath.Base(path)) {
			_ = yaml.Unmarshal([]byte(textfile.Clean(data)), &config) // The kubelet reports one that is malformed.
		}
		limits.Reserves = limits.Reserves || len(config.System)+len(config.Kube) > 0
		limits.Evicts = limits.Evicts || len(config.Hard) > 0
	}
	return limits
}
