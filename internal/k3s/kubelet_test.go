package k3s

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
)

func TestTheOperatorsLimitsAreFoundInFlagsAndFiles(t *testing.T) {
	const dropIns = DefaultDataDir + "/agent/etc/kubelet.conf.d/"
	const reserves, evicts = "kubeReserved: {cpu: 1}\r\n", `{"evictionHard": {"memory.available": "5%"}}`
	for name, c := range map[string]struct {
		flags, path, text string
		want              KubeletLimits
	}{
		"none":           {"--kubelet-arg=max-pods=5", "/k.yaml", reserves, KubeletLimits{}},
		"kube-reserved":  {"--kubelet-arg=--kube-reserved=cpu=1", "/x", "", KubeletLimits{Reserves: true}},
		"nothing kept":   {"--kubelet-arg=system-reserved=", "/x", "", KubeletLimits{Reserves: true}},
		"eviction":       {"--kubelet-arg eviction-hard+=memory.available<1Gi", "/x", "", KubeletLimits{Evicts: true}},
		"a config":       {"--kubelet-arg=config=/k.yaml", "/k.yaml", reserves, KubeletLimits{Reserves: true}},
		"a folder":       {"--kubelet-arg=config-dir=/k", "/k/1.conf", evicts, KubeletLimits{Evicts: true}},
		"a drop-in":      {"", dropIns + "50-own.conf", evicts, KubeletLimits{Evicts: true}},
		"k3s's defaults": {"", dropIns + "00-k3s-defaults.conf", evicts, KubeletLimits{}},
	} {
		agent := Agent{Root: t.TempDir(), DataDir: DefaultDataDir}
		require.NoError(t, disk.Write(agent.Root+c.path, []byte(c.text), 0o600))
		flags, err := ParseFlags(strings.Fields(c.flags))
		require.NoError(t, err)
		assert.Equal(t, c.want, agent.KubeletLimits(flags), name)
	}
}
