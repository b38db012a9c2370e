package host

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

func ignoreEvents(progress.Event) {}

func TestWgjoinReplacesItsOwnCopyAndNotAPackages(t *testing.T) {
	var warnings []string
	sink := recordTexts(&warnings)

	root := rootWith(t, files{localBinary: "older", "/usr/bin/wgjoin": "a package's, which comes later in the path"})
	changes := PlaceBinary(root, sink)
	assert.Equal(t, []string{"copy this wgjoin to " + root.At(localBinary)}, plan.Lines(changes))
	require.NoError(t, plan.Apply(t.Context(), changes, ignoreEvents))
	assert.Empty(t, PlaceBinary(root, sink))
	assert.Len(t, PlaceBinary(rootWith(t, nil), sink), 1)
	assert.Empty(t, warnings)

	root = rootWith(t, files{"/usr/bin/wgjoin": "a package's"})
	assert.Empty(t, PlaceBinary(root, sink))
	assert.Equal(t, []string{"the service runs " + root.At("/usr/bin/wgjoin") + ", which differs from this wgjoin"},
		warnings)
}

func TestK3sIsLookedForFirstWhereItsUnitHasIt(t *testing.T) {
	root := rootWith(t, files{"/srv/k3s": "", "/srv/a b/k3s": "", "/opt/bin/k3s": ""})
	for program, want := range map[string]string{
		"/srv/k3s":     "/srv/k3s",
		"/srv/missing": "/opt/bin/k3s",
		"/srv":         "/opt/bin/k3s",
		"/srv/a b/k3s": "/opt/bin/k3s",
	} {
		path, found := FindK3s(root, systemd.Command{Words: []string{program, "agent"}})
		assert.True(t, found, program)
		assert.Equal(t, want, path, program)
	}

	path, found := FindK3s(rootWith(t, nil), systemd.Command{})
	assert.False(t, found)
	assert.Equal(t, K3sPath, path)
}

func version(t *testing.T, text string) k3sinstall.Version {
	parsed, err := k3sinstall.ParseVersion(text)
	require.NoError(t, err)
	return parsed
}

// releaseInFolder returns a Release that asks for one version, and whose binary says that it is another or the same.
func releaseInFolder(t *testing.T, asked, actual string) Release {
	binary := "#!/bin/sh\necho k3s version " + actual + "\n"
	sums := fmt.Sprintf("%x  k3s\n%[1]x  k3s-%s\n", sha256.Sum256([]byte(binary)), runtime.GOARCH)
	dir := rootWith(t, files{
		"k3s":                                  binary,
		"k3s-" + runtime.GOARCH:                binary,
		"sha256sum-" + runtime.GOARCH + ".txt": sums,
	})
	return Release{
		Version:  version(t, asked),
		Download: k3sinstall.Download{Dir: string(dir), Mirror: &url.URL{}},
	}
}

func TestAReleaseReplacesK3sOnlyIfItIsTheVersionThatWasAskedFor(t *testing.T) {
	binary := rootWith(t, files{K3sPath: "the old k3s"}).At(K3sPath)
	upgrade := func(release Release) error {
		changes := append(release.Staging(binary, ignoreEvents), Swapping(binary)...)
		return plan.Apply(t.Context(), changes, ignoreEvents)
	}

	err := upgrade(releaseInFolder(t, "v1.34.3+k3s1", "v1.33.0+k3s1"))
	require.ErrorContains(t, err, `the download says that it is k3s "v1.33.0+k3s1"`)
	assert.False(t, sameContent(binary, Staged(binary)))

	require.NoError(t, upgrade(releaseInFolder(t, "v1.34.3+k3s1", "v1.34.3+k3s1")))
	installed, err := k3sinstall.InstalledVersion(t.Context(), binary)
	require.NoError(t, err)
	assert.Equal(t, "v1.34.3+k3s1", installed.String())
	assert.NoFileExists(t, Staged(binary))
}

func TestAVersionThatIsAskedForAndNotInstalledGetsAWarning(t *testing.T) {
	var warnings []string
	sink := recordTexts(&warnings)
	release := Release{Version: version(t, "v1.34.3+k3s1")}
	older := version(t, "v1.33.0+k3s1")

	release.WarnIfUnused(release.Version, sink)
	release.WarnIfUnused(k3sinstall.Version{}, sink)
	Release{}.WarnIfUnused(older, sink)
	assert.Empty(t, warnings)

	release.WarnIfUnused(older, sink)
	assert.Equal(t, []string{"k3s-version is v1.34.3+k3s1, but k3s v1.33.0+k3s1 is installed, and stays; " +
		"to replace it, run: wgjoin upgrade --k3s-version v1.34.3+k3s1"}, warnings)
}
