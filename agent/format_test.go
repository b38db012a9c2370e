package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/settings"
)

const format1 = "../testdata/format-1"

func TestStateOfFormat1OpensWhole(t *testing.T) {
	saved, err := readState(format1)
	require.NoError(t, err)
	sample.AssertWhole(t, sample.Read(t, format1+stateFile), saved)
}

func TestAnEnrolmentOfFormat1OpensWhole(t *testing.T) {
	saved, err := readEnrolment(format1)
	require.NoError(t, err)
	sample.AssertWhole(t, sample.Read(t, format1+enrolmentFile), saved)
	a, err := saved.access(1380)
	require.NoError(t, err)
	assert.Equal(t, "10.207.0.2 1380", fmt.Sprint(a.tunnel.Address(), a.tunnel.MTU))
}

func TestAConfigOfFormat1MeansTheSame(t *testing.T) {
	s := openSources(settings.Input{Root: format1})
	cfg, problems := s.resolve(s.readFile())
	require.NoError(t, cfg.withMissing(problems).Err())
	assert.Equal(t, "https://10.207.0.1:6443 abcdef.0123456789abcdef 10.207.0.2 1380 wg1 none http://127.0.0.1:1338 home aws:///external/home 198.51.100.4\n",
		fmt.Sprintln(cfg.static.server, cfg.static.token.Reveal(), cfg.static.tunnel.Address(), cfg.static.tunnel.MTU, cfg.link,
			cfg.cloud, cfg.imdsEndpoint, cfg.nodeName, cfg.providerID.value, cfg.externalIP.value))
	assert.Equal(t, flags(t, "--node-label=pool=batch --node-taint=spot=true:NoSchedule --kubelet-arg=max-pods=50 --snapshotter=native"), cfg.flags)
	assert.Equal(t, "v1.34.3+k3s1 v1.34 false true true 1m30s\n",
		fmt.Sprintln(cfg.release.Version, cfg.release.Channel, cfg.firewall, cfg.startK3s, cfg.drainOnRebalance, cfg.drainTimeout))
}

func TestUserDataOfFormat1MeansTheSame(t *testing.T) {
	cfg, problems := openSources(settings.Input{}).resolve(settings.ParseUserData(sample.Read(t, format1+"/user-data.yaml")))
	require.NoError(t, cfg.withMissing(problems).Err())
	assert.Equal(t, "aws vps.example.com:51820 [sha256:"+strings.Repeat("0", 64)+"]\n", fmt.Sprintln(cfg.cloud, cfg.hub.address, cfg.hub.fingerprints))
	assert.NotEmpty(t, cfg.hub.invite.ID)
}

func TestStateThatCannotBeTrustedSaysWhatToDo(t *testing.T) {
	r := root(t.TempDir())
	require.NoError(t, os.MkdirAll(filepath.Dir(r.at(stateFile)), 0o755))
	for text, want := range map[string]string{"": "is damaged", `{"version": 1, "node-`: "is damaged", `{"version": 99}`: "upgrade wgjoin"} {
		require.NoError(t, os.WriteFile(r.at(stateFile), []byte(text), 0o600))
		_, err := readState(r)
		require.ErrorContains(t, err, want)
	}
}
