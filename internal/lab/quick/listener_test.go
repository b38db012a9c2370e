package quick

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestFailuresAreLimitedAndHonestWorkersBehindOneAddressAreNot(t *testing.T) {
	s := newSite(t)
	access := lab.Ask[report.HubAccess](s.Hub, "user-data")
	var callers sync.WaitGroup
	for i := range 250 {
		id := numberedInstance(i)
		c := s.outside.NewCaller(access, id).Prove(s.STS.Assume(lab.Role, id))
		callers.Go(func() {
			_, err := c.Ask()
			assert.NoError(t, err)
		})
	}
	callers.Wait()
	assert.Len(t, s.Leases(), 250)

	stranger := s.outside.NewCaller(access, "stranger")
	// An unknown key does not count as a failure.
	for range 60 {
		assertRefused(t, stranger, protocol.UnknownKey, "does not know this machine")
	}

	slowed := false
	stranger.Request.Invite = protocol.NewInvite().Text.Reveal()
	for i := 0; i < 500 && !slowed; i++ {
		_, err := stranger.Ask()
		slowed = fault.From(err).Code == protocol.SlowDown
	}
	assert.True(t, slowed)
	granted(t, s.outside.NewCaller(s.invite(), "invited"))
}

func TestTheListenerTakesOnlyWhatAWorkerSends(t *testing.T) {
	s := newSite(t)
	access := s.invite()
	c := s.outside.NewCaller(access, "n")
	post := func(path, body string) int {
		client := &http.Client{Transport: c.Transport}
		response, err := client.Post("https://"+access.Hub+path, "application/json", strings.NewReader(body))
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}

	assert.Equal(t, http.StatusNotFound, post("/invite", "{}"), "the admin routes are not here")
	assert.Equal(t, http.StatusBadRequest, post("/v1/enrol", `{"name": "`+strings.Repeat("a", 40<<10)+`"}`))
	assert.Equal(t, http.StatusForbidden, post("/v1/report", "{}"))

	const newer = `{"name": "n", "wireguard-key": %q, "invite": %q, "from-next-year": [1]}`
	assert.Equal(t, http.StatusOK, post("/v1/enrol", fmt.Sprintf(newer, c.Request.WireGuardKey, access.Invite)))
	assert.Equal(t, http.StatusOK, post("/v1/report", `{"step": "k3s", "error": "a\u001b[2J\nb"}`))
	assert.Equal(t, "a [2J b", s.Leases()["n"].Error)

	c.Transport.TLSClientConfig.MinVersion = tls.VersionTLS12
	c.Transport.TLSClientConfig.MaxVersion = tls.VersionTLS12
	_, err := c.Ask()
	require.ErrorContains(t, err, "protocol version")

	for path, file := range s.Files("/run/wgjoin-hub", "/var/lib/wgjoin", "/etc/wgjoin") {
		assert.EqualValues(t, 0o600, file.Mode, path)
	}
}

func TestIdleSlowAndOversizedConnectionsKeepNoWorkerOut(t *testing.T) {
	s := newSite(t)
	access := s.invite("--uses=0")
	c := s.outside.NewCaller(access, "slow")
	dial := func() net.Conn {
		conn, err := s.outside.Dial(t.Context(), "tcp", access.Hub)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	// These connections come from the worker's address, and are more than one address may have open.
	bodies := []string{"{", `{"name": "` + strings.Repeat("a", 64<<10)}
	for i := range 700 {
		conn := dial()
		if i%10 == 0 {
			body := bodies[i/10%2]
			_, _ = fmt.Fprint(tls.Client(conn, c.Transport.TLSClientConfig),
				"POST /v1/enrol HTTP/1.1\r\nHost: hub\r\nContent-Length: 99999999\r\n\r\n"+body)
		}
	}
	run := awaitReady(runInvited(s.network.NewHost(t, "home"), access))
	assert.NotContains(t, run.Output(), "not joined")
}
