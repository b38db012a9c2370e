package credprovider

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
)

const publicRequest = `{"apiVersion": "credentialprovider.kubelet.k8s.io/v1beta1",
"kind": "CredentialProviderRequest", "image": "public.ecr.aws/nginx/nginx", "serviceAccountToken": "novel"}
`

func TestAPublicImageGetsAnEmptyAnswerInTheRequestsVersion(t *testing.T) {
	for name, data := range sample.Saved(publicRequest) {
		var out bytes.Buffer
		require.NoError(t, Answer(t.Context(), bytes.NewReader(data), &out), name)
		assert.JSONEq(t, `{"apiVersion": "credentialprovider.kubelet.k8s.io/v1beta1",
			"kind": "CredentialProviderResponse", "cacheKeyType": "Registry"}`, out.String())
	}
}

func FuzzParseRequest(f *testing.F) {
	for _, text := range []string{publicRequest, "", "null", `{"kind": "CredentialProviderRequest"}`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := parseRequest(data)
		if err != nil {
			assert.Equal(t, fault.Invalid, fault.From(err).Kind)
			return
		}
		again, err := json.Marshal(r)
		require.NoError(t, err)
		_, err = parseRequest(again)
		require.NoError(t, err)
	})
}

// wire applies the changes, and after each checks that the kubelet could start. It returns the number of warnings.
func wire(t *testing.T, w Wiring) int {
	warnings := 0
	sink := func(e progress.Event) {
		if e.Kind == progress.Warning {
			warnings++
		} else if w.configIsOurs() {
			assert.True(t, disk.Holds(w.Root.At(ProgramFile), program(), 0o755), "after: %s", e.Text)
		}
	}
	require.NoError(t, plan.Apply(t.Context(), w.Changes(sink), sink))
	return warnings
}

func wired(t *testing.T) Wiring {
	w := Wiring{Root: host.Root(t.TempDir()), Registries: []string{"*.dkr.ecr.*.amazonaws.com"}}
	require.Zero(t, wire(t, w))
	require.True(t, w.configIsOurs())
	require.Empty(t, w.Changes(progress.Discard))
	return w
}

func TestTheProviderIsMendedOrTakenOutButNeverLeftBroken(t *testing.T) {
	w := wired(t)
	require.NoError(t, os.Chmod(w.Root.At(ProgramFile), 0o644))
	assert.Zero(t, wire(t, w))
	assert.True(t, w.configIsOurs())

	dir := filepath.Dir(w.Root.At(ProgramFile))
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.WriteFile(dir, nil, 0o600))
	assert.Equal(t, 1, wire(t, w))
	assert.NoFileExists(t, w.Root.At(ConfigFile))

	w = wired(t)
	w.Registries = nil
	assert.Zero(t, wire(t, w))
	assert.False(t, w.Root.Has(ConfigFile) || w.Root.Has(ProgramFile))
}

func TestTheOperatorsProvidersAreLeftAlone(t *testing.T) {
	for _, flag := range []k3s.Flag{
		{Name: k3s.FlagProviderBinDir, Value: "/opt"},
		{Name: k3s.FlagKubeletArg, Value: "--image-credential-provider-config=/etc/own.yaml"},
	} {
		w := wired(t)
		w.Flags = []k3s.Flag{flag}
		wire(t, w)
		assert.NoFileExists(t, w.Root.At(ConfigFile), "the kubelet would look for our program in their folder")
	}

	w := wired(t)
	theirs := bytes.TrimPrefix(w.config(), []byte(heading))
	require.NoError(t, os.WriteFile(w.Root.At(ConfigFile), theirs, 0o600))
	assert.Empty(t, w.Changes(progress.Discard))
	assert.Empty(t, Wiring{Root: w.Root}.Changes(progress.Discard), "their config names our program")
}
