package backup_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
)

func TestAPreviewHasTheArchivesSettingsAndTheRestOfTheMachine(t *testing.T) {
	const (
		replaced = "/etc/rancher/k3s/config.yaml.d/99-mine.yaml"
		token    = "/var/lib/rancher/k3s/server/token"
	)
	kept := []string{"/etc/rancher/other", "/var/lib/rancher/k3s/agent/kubelet.crt", "/srv/k3s.yaml"}
	root := host.Root(t.TempDir())
	all := append([]string{replaced, token}, kept...)
	for _, path := range all {
		require.NoError(t, disk.Write(root.At(path), []byte("the machine's"), 0o600))
	}

	file := openFormat2(t)
	preview, err := file.Preview(t.Context(), root)
	require.NoError(t, err)
	assert.NoError(t, file.CheckCluster(preview, file.Config))
	assert.True(t, preview.Has("/etc/rancher/k3s/config.yaml.d/50-wgjoin.yaml"))
	assert.False(t, preview.Has(replaced))
	assert.False(t, preview.Has(token), "of k3s's data, only the CA's certificate is copied")
	for _, path := range kept {
		assert.True(t, disk.Holds(preview.At(path), []byte("the machine's"), 0o600), path)
	}

	require.NoError(t, os.RemoveAll(string(preview)))
	for _, path := range all {
		assert.True(t, disk.Holds(root.At(path), []byte("the machine's"), 0o600), path)
	}
}
