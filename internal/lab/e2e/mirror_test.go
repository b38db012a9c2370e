//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

var k3sAsset = map[string]string{"amd64": "k3s", "arm64": "k3s-arm64"}[runtime.GOARCH]

const mirrorURL = "http://127.0.0.1:8080"

// serveMirror offers k3s for download, until the next boot.
func (m *machine) serveMirror() {
	mirror := http.NewServeMux()
	mirror.HandleFunc("/"+standin.Version+"/"+k3sAsset, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(spyingK3s))
	})
	sums := "/" + standin.Version + "/sha256sum-" + runtime.GOARCH + ".txt"
	mirror.HandleFunc(sums, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "%x  %s\n", sha256.Sum256([]byte(spyingK3s)), k3sAsset)
	})
	m.Serve(addressOf(mirrorURL), mirror)
}

// writeRelease makes a folder with the files of a k3s release whose binary is k3s.
func writeRelease(t testing.TB, dir string, k3s []byte) {
	images := sample.Zstd(sample.Read(t, lab.Part(t, "image/busybox.tar")))
	files := map[string][]byte{
		k3sAsset: k3s,
		"k3s-airgap-images-" + runtime.GOARCH + ".tar.zst": images,
	}
	require.NoError(t, os.MkdirAll(dir, 0o755))
	sums := ""
	for name, data := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256(data), name)
	}
	require.NoError(t, os.WriteFile(dir+"/sha256sum-"+runtime.GOARCH+".txt", []byte(sums), 0o644))
}

const (
	// nextK3s is as far as the lab's real kubelet can claim to have moved.
	nextK3s   = "v1.34.3+k3s2"
	brokenK3s = "v1.34.4+k3s1"
)

// serveReleases offers the stand-in's version of k3s for download, and nextK3s and brokenK3s.
func (m *machine) serveReleases() {
	m.ServeReleases(map[string]string{
		standin.Version: spyingK3s,
		nextK3s:         lab.K3sAs("/usr/local/lib/k3s", nextK3s),
		brokenK3s:       lab.BrokenK3s(brokenK3s),
	})
}

// newBareVPS boots a VPS that has no k3s, but has a mirror from which to download one.
func newBareVPS(t *testing.T, network *lab.Network, name string) *machine {
	vps := newMachine(t, network, name, true)
	require.NoError(t, os.Remove(vps.Disk("/usr/local/bin/k3s")))
	vps.Boot()
	vps.serveReleases()
	vps.Env = append(vps.Env, "WGJOIN_K3S_MIRROR="+lab.MirrorURL)
	return vps
}
