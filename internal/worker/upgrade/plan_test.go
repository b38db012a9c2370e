package upgrade

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	oldVersion = "v1.33.5+k3s1"
	newVersion = "v1.34.3+k3s1"
)

func version(t *testing.T, text string) k3sinstall.Version {
	parsed, err := k3sinstall.ParseVersion(text)
	require.NoError(t, err)
	return parsed
}

func restartsWell(context.Context, k3sinstall.Version) error { return nil }

// firstWords shortens each change to the word that it begins with.
func firstWords(p plan.Plan) []string {
	var words []string
	for _, line := range plan.Lines(p.Changes) {
		words = append(words, strings.Fields(line)[0])
	}
	return words
}

func TestAnUpgradeDoesOnlyWhatIsLeftToDo(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "k3s")
	for name, test := range map[string]struct {
		installed   string
		onNode      string
		hasPrevious bool
		keepsOld    bool
		restarts    bool
	}{
		"all of it":               {installed: oldVersion, onNode: oldVersion, keepsOld: true, restarts: true},
		"killed before the swap":  {installed: oldVersion, onNode: oldVersion, hasPrevious: true, restarts: true},
		"killed as it waited":     {installed: newVersion, onNode: newVersion, hasPrevious: true, restarts: true},
		"replaced by other means": {installed: newVersion, onNode: oldVersion, restarts: true},
		"nothing":                 {installed: newVersion, onNode: newVersion},
	} {
		found := survey{
			binary:        binary,
			installed:     version(t, test.installed),
			hasPrevious:   test.hasPrevious,
			nodeVersion:   test.onNode,
			serverVersion: newVersion,
		}
		p, err := planUpgrade(found, host.Release{Version: version(t, newVersion)}, restartsWell, progress.Discard)
		require.NoError(t, err, name)

		words := firstWords(p)
		assert.Equal(t, test.installed == oldVersion, slices.Contains(words, "download"), "%s: %v", name, words)
		assert.Equal(t, test.keepsOld, slices.Contains(words, "keep"), "%s: %v", name, words)
		assert.Equal(t, test.restarts, slices.Contains(words, "restart"), "%s: %v", name, words)
	}
}

func TestAWorkerMayNotGetAheadOfItsServer(t *testing.T) {
	release := host.Release{Version: version(t, newVersion)}
	_, err := planUpgrade(survey{serverVersion: oldVersion}, release, restartsWell, progress.Discard)
	require.ErrorContains(t, err, "upgrade the server first, or give --k3s-version "+oldVersion)
}

func TestOnlyAConfigThatNamesAVersionIsChanged(t *testing.T) {
	to := version(t, newVersion)
	assert.Empty(t, updateConfig(nil, to))
	assert.Empty(t, updateConfig([]byte("node-name: n\n"), to))
	assert.Equal(t, []string{"write " + host.WorkerConfig},
		plan.Lines(updateConfig([]byte("k3s-version: "+oldVersion+"\n"), to)))
}

func TestAFailureBringsTheOldBinaryBackOnlyIfThatWasKept(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "k3s")
	oldScript := []byte("#!/bin/sh\necho k3s version " + oldVersion + "\n")
	require.NoError(t, disk.Write(binary, []byte("new"), 0o755))
	require.NoError(t, disk.Write(host.Staged(binary), []byte("half"), 0o755))

	var restartedWith []string
	restart := func(_ context.Context, version k3sinstall.Version) error {
		restartedWith = append(restartedWith, version.String())
		return nil
	}
	found := survey{binary: binary, serverVersion: newVersion}
	p, err := planUpgrade(found, host.Release{Version: version(t, newVersion)}, restart, progress.Discard)
	require.NoError(t, err)

	cause := errors.New("k3s keeps exiting")
	assert.Equal(t, cause, p.Undo(t.Context(), cause))
	assert.NoFileExists(t, host.Staged(binary))
	assert.Empty(t, restartedWith)

	require.NoError(t, disk.Write(previousOf(binary), oldScript, 0o755))
	err = p.Undo(t.Context(), cause)
	require.ErrorContains(t, err, "the old k3s "+oldVersion+" is back")
	assert.True(t, fault.Lasts(err))
	assert.Equal(t, oldScript, sample.Read(t, binary))
	assert.NoFileExists(t, previousOf(binary))
	assert.Equal(t, []string{oldVersion}, restartedWith)
}
