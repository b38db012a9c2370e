package sources

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

func TestTheInstallEnvIsReadAsItWasWritten(t *testing.T) {
	root := host.Root(t.TempDir())
	agent := k3s.Agent{Root: string(root), DataDir: k3s.DefaultDataDir}
	assert.Zero(t, readInstalledEnv(root, agent))

	args := []string{"--node-label=note=K3S_URL", "--kubelet-arg=eviction-hard=memory.available<5%"}
	data, err := k3sinstall.Env{Server: "https://10.207.0.1:6443", Args: args}.Render()
	require.NoError(t, err)
	require.NoError(t, disk.Write(root.At(host.EnvFile), data, 0o600))
	env := readInstalledEnv(root, agent)
	assert.Equal(t, "https://10.207.0.1:6443", env.Server)
	assert.Equal(t, args, settings.Texts(env.Flags))

	require.NoError(t, disk.Write(root.At(host.EnvFile), data[:len(data)-10], 0o600))
	assert.Zero(t, readInstalledEnv(root, agent), "it was cut short")
}

func TestACommandAsksTheServersOfTheLeaseAndNotOneThatIsGone(t *testing.T) {
	saved := state.Node{Hub: "vps.example.com:51820", Server: "https://10.207.0.9:6443"}
	reader, err := NodeReader(format1, saved)
	require.NoError(t, err)
	assert.Equal(t, []string{"https://10.207.0.1:6443"}, settings.Texts(reader.Servers))

	saved.Hub = ""
	reader, err = NodeReader(format1, saved)
	require.NoError(t, err)
	assert.Equal(t, []string{saved.Server}, settings.Texts(reader.Servers), "a static worker has only its own")
}
