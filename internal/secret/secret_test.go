package secret

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASecretShowsOnlyThroughReveal(t *testing.T) {
	holder := struct {
		Exported   Text
		unexported Text
	}{Exported: New("hunter2"), unexported: New("hunter2")}

	var output strings.Builder
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x"} {
		fmt.Fprintf(&output, verb, holder)
	}
	slog.New(slog.NewTextHandler(&output, nil)).Info("joined", "token", holder.Exported)
	assert.NotContains(t, output.String(), "hunter2")

	data, err := json.Marshal(holder)
	require.NoError(t, err)
	assert.JSONEq(t, `{"Exported": "[redacted]"}`, string(data))
	assert.Equal(t, "hunter2", holder.unexported.Reveal())
}

func TestSecretsCompareByTheirContent(t *testing.T) {
	seen := map[Text]bool{New("hunter2"): true}
	assert.True(t, seen[New("hunter2")])
	assert.False(t, seen[New("hunter3")])
	assert.Zero(t, New(""))
	assert.Empty(t, Text{}.Reveal())
}
