package launch

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
)

func TestTheUserDataAndTheInvitationNameEveryHub(t *testing.T) {
	access := report.HubAccess{Hub: "a:1", Hubs: []string{"a:1", "[2001:db8::1]:1"}, Fingerprint: "sha256:ab"}
	text, err := Options{Format: YAML}.Render(access)
	require.NoError(t, err)
	assert.Equal(t, access.Hubs, settings.ParseUserData([]byte(text)).Layer[settings.Hub].Items)
	var line strings.Builder
	report.Invitation{HubAccess: access}.WriteText(&line)
	assert.Contains(t, line.String(), "a:1")
	assert.Contains(t, line.String(), "[2001:db8::1]:1' ", "it is quoted, or the shell would take it for a pattern")
}
