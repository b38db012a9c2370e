package image

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	version1 = "v1.34.3+k3s1"
	version2 = "v1.34.4+k3s1"

	imagesDir = k3s.DefaultDataDir + "/agent/images/"
)

func writeFile(t *testing.T, root host.Root, path, text string) {
	require.NoError(t, disk.Write(root.At(path), []byte(text), 0o755))
}

// fakeK3s returns a script that tells a version. It cannot unpack itself, so Install warns of that.
func fakeK3s(version string) string {
	return "#!/bin/sh\necho k3s version " + version + "\n"
}

// localRelease returns a release whose files are in a folder, so that nothing is downloaded.
func localRelease(t *testing.T, version string) host.Release {
	binaryName := strings.TrimSuffix("k3s-"+runtime.GOARCH, "-amd64")
	dir := host.Root(t.TempDir())
	sums := ""
	for name, content := range map[string]string{
		binaryName:        fakeK3s(version),
		k3s.AirgapArchive: string(sample.Zstd(sample.Tar(airgapFiles()))),
	} {
		writeFile(t, dir, name, content)
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(content)), name)
	}
	writeFile(t, dir, "sha256sum-"+runtime.GOARCH+".txt", sums)

	parsed, err := k3sinstall.ParseVersion(version)
	require.NoError(t, err)
	return host.Release{Version: parsed, Download: k3sinstall.Download{Dir: string(dir), Mirror: &url.URL{}}}
}

// packagedRoot returns a tree that has a package's wgjoin, so that Install does not copy the test's binary.
func packagedRoot(t *testing.T) host.Root {
	root := host.Root(t.TempDir())
	writeFile(t, root, "/usr/bin/wgjoin", "")
	return root
}

// install returns the result of Install, and the changes that it has made, with the root left out of their paths.
func install(t *testing.T, o Options) (report.Image, []string) {
	var changes []string
	installed, err := Install(t.Context(), o, func(event progress.Event) {
		if event.Kind == progress.Changed {
			changes = append(changes, strings.ReplaceAll(event.Text, string(o.Root), ""))
		}
	})
	require.NoError(t, err)
	return installed, changes
}

func TestASecondInstallChangesNothing(t *testing.T) {
	options := Options{
		Root: packagedRoot(t), Release: localRelease(t, version1), Cloud: settings.CloudAWS, WGJoinVersion: "v9",
	}
	installed, changes := install(t, options)
	assert.Equal(t, report.Image{WGJoinVersion: "v9", K3sVersion: version1}, installed)
	assert.Subset(t, changes, []string{
		"put k3s " + version1 + " at /usr/local/bin/k3s",
		"enable wgjoin.service",
		"put the pause image at " + imagesDir + pauseArchiveName,
	})
	assert.Contains(t, string(sample.Read(t, options.Root.At(host.WorkerConfig))), "\ncloud: aws\n")

	_, changes = install(t, options)
	assert.Empty(t, changes)
}

func TestAnImageKeepsItsAirgapArchiveThroughAnUpgrade(t *testing.T) {
	root := packagedRoot(t)
	install(t, Options{Root: root, Release: localRelease(t, version1)})
	install(t, Options{Root: root, Release: localRelease(t, version1), Airgap: true})
	assert.FileExists(t, root.At(imagesDir+k3s.AirgapArchive))
	assert.NoFileExists(t, root.At(imagesDir+pauseArchiveName), "the airgap archive has the pause image")

	installed, changes := install(t, Options{Root: root, Release: localRelease(t, version2)})
	assert.Equal(t, report.Image{K3sVersion: version2, Airgap: true}, installed)
	assert.Subset(t, changes, []string{
		"put k3s " + version2 + " at /usr/local/bin/k3s",
		"put its airgap images in " + strings.TrimSuffix(imagesDir, "/"),
	})
}

func TestAFolderWithAnotherReleaseLeavesNoK3s(t *testing.T) {
	root := packagedRoot(t)
	release := localRelease(t, version1)
	release.Dir = localRelease(t, version2).Dir

	_, err := Install(t.Context(), Options{Root: root, Release: release}, progress.Discard)
	require.ErrorContains(t, err, "holds k3s "+version2)
	assert.NoFileExists(t, root.At(host.K3sPath))
}

func TestInstallRefusesAMachineWithAnIdentityAndAReleaseWithoutAVersion(t *testing.T) {
	for _, path := range []string{host.NodeState, k3s.DefaultDataDir + "/server/tls/server-ca.crt"} {
		root := packagedRoot(t)
		writeFile(t, root, path, "")
		_, err := Install(t.Context(), Options{Root: root, Release: localRelease(t, version1)}, progress.Discard)
		require.ErrorContains(t, err, "build the image on a fresh one", path)
		assert.NoFileExists(t, root.At(host.K3sPath))
	}

	_, err := Install(t.Context(), Options{Root: packagedRoot(t)}, progress.Discard)
	require.ErrorContains(t, err, "k3s-version: is missing")
}
