//go:build e2e

package store

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/keyutil"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
	"github.com/wgjoin/wgjoin/internal/secret"
)

func TestMain(m *testing.M) { sandbox.Run(m.Run) }

func TestKubeOnARealAPIServer(t *testing.T) {
	api := startAPIServer(t).Records()
	t.Run("contract", func(t *testing.T) { testContract(t, kubeForm(func() API { return api })) })
	for name, test := range severalHubs { // Each founder clears what the last test has left.
		t.Run(name, func(t *testing.T) { test(t, api) })
	}
}

func startAPIServer(t *testing.T) (client *kube.Client) {
	bin := filepath.Join(os.Getenv("LAB_PARTS"), "kube/bin")
	dir := t.TempDir()
	require.DirExists(t, bin, "run this with: make e2e")
	start := func(program string, args ...string) {
		cmd := exec.CommandContext(t.Context(), filepath.Join(bin, program), args...)
		var output strings.Builder
		cmd.Dir = dir
		cmd.Stderr = &output
		require.NoError(t, cmd.Start())
		t.Cleanup(func() {
			_ = cmd.Wait()
			if t.Failed() {
				t.Logf("%s: %s", program, output.String()[max(output.Len()-2000, 0):])
			}
		})
	}
	_, _, err := keyutil.LoadOrGenerateKeyFile(dir + "/service.key")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(dir+"/tokens", []byte("lab,admin,1,system:masters\n"), 0o600))
	start("etcd")
	start("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir=.", "--token-auth-file=tokens",
		"--bind-address=127.0.0.1", "--advertise-address=192.0.2.1", "--service-cluster-ip-range=10.43.0.0/16",
		"--service-account-issuer=lab", "--service-account-key-file=service.key",
		"--service-account-signing-key-file=service.key")
	eventually(t, "kube-apiserver is ready", func() bool {
		bundle, _ := os.ReadFile(dir + "/apiserver.crt")
		client, err = kube.New(&url.URL{Scheme: "https", Host: "127.0.0.1:6443"}, bundle,
			kube.Credentials{Authorization: secret.New("Bearer lab")})
		return err == nil && client.Ready(t.Context()) == nil
	})
	return client
}
