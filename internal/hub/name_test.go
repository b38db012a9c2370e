package hub

import (
	"crypto/tls"
	"encoding/json"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// It is here for the sandbox, whose mounts are its own.
func TestANameWithSeveralAddressesLeadsToTheHubThatServes(t *testing.T) {
	require.True(t, sandbox.Inside())
	hosts := t.TempDir() + "/hosts"
	const lines = "127.0.0.2 hub.test\n127.0.0.3 hub.test\n127.0.0.4 hub.test\n" // The first is dead.
	require.NoError(t, os.WriteFile(hosts, []byte(lines), 0o600))
	require.NoError(t, unix.Mount(hosts, "/etc/hosts", "", unix.MS_BIND, ""))
	defer func() { assert.NoError(t, unix.Unmount("/etc/hosts", 0)) }()
	keys := protocol.NewKeys()
	certificate, err := keys.Certificate()
	require.NoError(t, err)
	statuses := map[string]int{"127.0.0.3": http.StatusServiceUnavailable, "127.0.0.4": http.StatusOK}
	for address, status := range statuses {
		listener, err := tls.Listen("tcp", address+":51820", &tls.Config{Certificates: []tls.Certificate{certificate}})
		require.NoError(t, err)
		defer listener.Close()
		go func() {
			_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(status)
				_ = json.NewEncoder(w).Encode(fault.Error{Code: protocol.NoQuorum, What: "no quorum"})
			}))
		}()
	}
	client := protocol.NewClient("hub.test:51820", []protocol.Fingerprint{keys.Fingerprint()}, protocol.NewKeys())
	defer client.Close()
	_, err = protocol.StatusRoute.Post(t.Context(), client, struct{}{})
	require.NoError(t, err)
	assert.Equal(t, "127.0.0.4:51820", client.InUse().At.String())
}
