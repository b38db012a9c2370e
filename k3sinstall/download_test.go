package k3sinstall

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const binary = "#!/bin/sh\necho k3s version v1.34.3+k3s1 '(abc)'\n"

// mirror serves one release, whose binary comes from serveBinary.
func mirror(t *testing.T, serveBinary http.HandlerFunc) Download {
	asset := assetName(runtime.GOARCH)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.RequestURI {
		case "/channels/stable":
			http.Redirect(w, r, "/releases/tag/v1.34.3%2Bk3s1", http.StatusFound)
		case "/v1.34.3%2Bk3s1/sha256sum-" + runtime.GOARCH + ".txt":
			fmt.Fprintf(w, "%064d  %s-airgap-images.tar\r\n%x  %[2]s\r\n", 0, asset, sha256.Sum256([]byte(binary)))
		case "/v1.34.3%2Bk3s1/" + asset:
			serveBinary(w, r)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	base, err := url.Parse(strings.Replace(server.URL, "//", "//user:hunter2@", 1))
	require.NoError(t, err)
	return Download{Mirror: base, Channels: base.JoinPath("channels")}
}

func TestDownloadRetriesAndNeverShowsAPartialBinary(t *testing.T) {
	t.Parallel()
	target := filepath.Join(t.TempDir(), "bin", "k3s")
	var tries atomic.Int32
	download := mirror(t, func(w http.ResponseWriter, _ *http.Request) {
		assert.NoFileExists(t, target)
		switch tries.Add(1) {
		case 1:
			w.WriteHeader(http.StatusBadGateway)
		case 2:
			w.Header().Set("Content-Length", strconv.Itoa(len(binary)))
			fmt.Fprint(w, binary[:10])
		default:
			fmt.Fprint(w, binary)
		}
	})
	var last [2]int64
	download.Progress = func(done, total int64) { last = [2]int64{done, total} }
	stable, err := download.Resolve(t.Context(), "stable")
	require.NoError(t, err)
	require.NoError(t, download.Install(t.Context(), stable, target))

	assert.Equal(t, [2]int64{int64(len(binary)), int64(len(binary))}, last)
	installed, err := InstalledVersion(t.Context(), target)
	require.NoError(t, err)
	assert.Equal(t, version(t, "v1.34.3+k3s1"), installed)
}

func TestAFailedDownloadIsNamedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	download := mirror(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "something else") })
	_, noChannel := download.Resolve(t.Context(), "stabel")
	for want, err := range map[string]error{
		"its SHA-256 is not":   download.Install(t.Context(), version(t, "v1.34.3+k3s1"), dir+"/k3s"),
		"not found":            download.Install(t.Context(), version(t, "v1.34.4+k3s1"), dir+"/k3s"),
		"k3s channel stabel a": noChannel,
	} {
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestEachArchitectureHasItsAsset(t *testing.T) {
	assert.Equal(t, "k3s", assetName("amd64"))
	assert.Equal(t, "k3s-arm64", assetName("arm64"))
}
