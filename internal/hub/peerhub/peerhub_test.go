package peerhub

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestMain(m *testing.M) { sandbox.Run(m.Run) }

// playHub returns the endpoint of a hub that serves only callers with its own key.
func playHub(t *testing.T, keys protocol.Keys) string {
	certificate, err := keys.Certificate()
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if protocol.FingerprintOf(r.TLS.PeerCertificates[0].RawSubjectPublicKeyInfo) == keys.Fingerprint() {
			_, _ = io.WriteString(w, "{}")
			return
		}
		w.WriteHeader(http.StatusForbidden)
		_ = json.NewEncoder(w).Encode(fault.Refusal(protocol.UnknownKey, "only a hub may ask that", ""))
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestAHubThatHasMissedARotationIsCalledWithThePreviousKeyUntilThatIsRetired(t *testing.T) {
	old := config.NewIdentity("")
	rotated := old.Rotated()
	call := func(caller, hub config.Identity) error {
		_, err := Call(t.Context(), caller, playHub(t, hub.Keys), LeaveRoute, netip.Addr{})
		return err
	}

	require.NoError(t, call(rotated, rotated))
	require.NoError(t, call(rotated, old))
	assert.True(t, fault.Has(call(rotated.WithoutPrevious(), old), fault.WrongHub))
	assert.True(t, fault.Has(call(rotated, config.NewIdentity("")), fault.WrongHub))
}
