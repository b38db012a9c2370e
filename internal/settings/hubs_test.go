package settings

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneHubIsSavedAsTheFirstReleaseReadsItAndSeveralAsAList(t *testing.T) {
	for given, want := range map[string]string{"a": "hub: a\n", "a b,c": "hub:\n  - a\n  - b\n  - c\n"} {
		layer := FromEnvironment(func(name string) string { return map[string]string{"WGJOIN_HUB": given}[name] })
		saved, err := OfWorker().Update([]byte("hub: old\n"), layer)
		require.NoError(t, err)
		assert.Equal(t, want, string(saved))
	}
}
