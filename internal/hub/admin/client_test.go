package admin

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/admission"
	"github.com/wgjoin/wgjoin/internal/hub/state"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestMain(m *testing.M) { sandbox.Run(m.Run) }

// newHub makes the files of a hub whose service is down.
func newHub(t *testing.T, holders ...registry.Holder) (host.Root, config.Hub) {
	root := host.Root(t.TempDir())
	require.NoError(t, os.MkdirAll(filepath.Dir(root.At(host.HubConfig)), 0o755))
	settings := sample.Read(t, "../../../testdata/format-1"+host.HubConfig)
	require.NoError(t, os.WriteFile(root.At(host.HubConfig), settings, 0o600))
	require.NoError(t, state.Create(root, ""))
	require.NoError(t, store.Replace(root.At(host.HubDatabase), hubfake.Records(holders...)))
	cfg, err := config.Load(root)
	require.NoError(t, err)
	return root, cfg
}

func recordsOf(t *testing.T, root host.Root) registry.Records {
	records, err := state.ReadRecords(t.Context(), root)
	require.NoError(t, err)
	return records
}

// serve answers on the hub's socket until the test ends.
func serve(t *testing.T, root host.Root, handler http.HandlerFunc) {
	require.NoError(t, os.MkdirAll(filepath.Dir(root.At(socketFile)), 0o700))
	listener, err := Listen(root)
	require.NoError(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

func TestASingleHubsRosterHasOneEntryWhoeverAnswers(t *testing.T) {
	root, cfg := newHub(t)
	check := func() {
		roster, err := NewClient(root).Roster(t.Context())
		require.NoError(t, err)
		require.Len(t, roster.Hubs, 1)
		assert.True(t, roster.Self().InTouch)
		assert.Equal(t, cfg.Keys.Fingerprint(), roster.Self().Fingerprint)
		assert.Equal(t, cfg.Address.Addr(), roster.Self().Address)
		assert.False(t, roster.InCluster())
	}
	check()
	serve(t, root, func(w http.ResponseWriter, r *http.Request) { // The service of every release answers so.
		assert.Equal(t, "/roster", r.URL.Path)
		_, _ = io.WriteString(w, "{}")
	})
	check()
}

func TestARosterThatCannotBeReadIsAnError(t *testing.T) {
	root, _ := newHub(t)
	serve(t, root, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	roster, err := NewClient(root).Roster(t.Context())
	require.Error(t, err)
	assert.Empty(t, roster.Hubs)
}

func TestWhileTheServiceIsDownARemovalBansAndLeavesTheRestToIt(t *testing.T) {
	lease := hubfake.Lease("home", 2)
	root, _ := newHub(t, lease)
	lines, err := NewClient(root).Remove(t.Context(), Removal{Name: "home"})
	require.NoError(t, err)
	const want = "remove home: wgjoin-hub.service will finish that, since for now the hub does not run"
	assert.Equal(t, []string{want}, lines)

	records := recordsOf(t, root)
	assert.True(t, records.Bans.Has(string(lease.Key)))
	assert.Equal(t, registry.Leaving, records.Leases.Values()[0].State)
}

func TestCommandsThatOnlyReadLeaveTheDatabaseAsItIs(t *testing.T) {
	root, _ := newHub(t, hubfake.Lease("home", 2))
	client := NewClient(root)
	before := sample.Read(t, root.At(host.HubDatabase))
	details, err := client.Node(t.Context(), "home")
	require.NoError(t, err)
	assert.Equal(t, report.Joining, details.State)
	assert.Empty(t, details.Lease, "it has yet to say which version it has")
	_, err = client.Invites(t.Context())
	require.NoError(t, err)
	_, err = client.Rights(t.Context())
	require.ErrorIs(t, err, errNotRunning)
	assert.Equal(t, before, sample.Read(t, root.At(host.HubDatabase)))
}

func TestAServersInviteIsBrief(t *testing.T) {
	root, _ := newHub(t)
	for _, life := range []time.Duration{0, 2 * time.Hour} {
		_, err := NewClient(root).InviteServer(t.Context(), life)
		require.ErrorContains(t, err, "must be brief")
	}
	invitation, err := NewClient(root).InviteServer(t.Context(), ServerInviteLife)
	require.NoError(t, err)
	late := time.Now().Add(ServerInviteLife + time.Second)
	_, err = admission.CheckServerInvite(recordsOf(t, root).Invites, invitation.Invite, late)
	require.ErrorContains(t, err, "expired")
}

func TestUserDataTakesOnlyAnInviteThatAGroupCanShare(t *testing.T) {
	root, _ := newHub(t)
	client := NewClient(root)
	accessWith := func(terms InviteTerms) (GroupAccess, error) {
		invitation, err := client.Invite(t.Context(), terms)
		require.NoError(t, err)
		return client.GroupAccess(t.Context(), invitation.Invite)
	}
	_, err := accessWith(InviteTerms{Uses: 1})
	require.ErrorContains(t, err, "serves once")
	limited, err := accessWith(InviteTerms{Uses: 5})
	require.NoError(t, err)
	assert.Len(t, limited.Warnings, 2)

	_, err = client.Allow(t.Context(), protocol.Role("role"))
	require.NoError(t, err)
	byRole, err := client.GroupAccess(t.Context(), "")
	require.NoError(t, err)
	assert.Empty(t, byRole.Warnings)
}
