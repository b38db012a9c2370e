package api

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/members"
	"github.com/wgjoin/wgjoin/internal/hub/metrics"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// client is a caller of some release, on real TLS.
type client struct {
	// number is the protocol that it announces, or "".
	number string
	// namesKeys says that its TLS hello names the hub's key.
	namesKeys bool
}

// post returns the code of the hub's refusal, or "" if the hub has answered.
func (c client) post(t *testing.T, url string, hub protocol.Fingerprint, request protocol.Request) fault.Code {
	body, err := json.Marshal(request)
	require.NoError(t, err)
	return c.postBody(t, url, hub, body)
}

func (c client) postBody(t *testing.T, url string, hub protocol.Fingerprint, body []byte) fault.Code {
	certificate, err := protocol.NewKeys().Certificate()
	require.NoError(t, err)
	settings := &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{certificate}}
	if c.namesKeys {
		settings.NextProtos = []string{"http/1.1", hub.Hint()}
	}
	post, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(body))
	require.NoError(t, err)
	if c.number != "" {
		post.Header.Set("Wgjoin-Protocol", c.number)
	}

	response, err := (&http.Transport{TLSClientConfig: settings, DisableKeepAlives: true}).RoundTrip(post)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, protocol.Current, protocol.Announced(response.Header, 0))
	if response.StatusCode == http.StatusOK {
		return ""
	}
	var refusal fault.Error
	require.NoError(t, json.NewDecoder(response.Body).Decode(&refusal))
	return refusal.Code
}

func TestOnlyACallerWhoseProtocolTheHubSpeaksIsServed(t *testing.T) {
	const (
		oldHub    = "the hub's wgjoin is too old"
		oldCaller = "this machine's wgjoin is too old"
	)
	for name, c := range map[string]struct {
		client client
		// says is in the recorded refusal. It is empty for a caller that is served.
		says string
	}{
		"today's":                    {client: client{number: "1", namesKeys: true}},
		"a key hint and no number":   {client: client{namesKeys: true}},
		"a newer number":             {client: client{number: "2", namesKeys: true}, says: oldHub},
		"neither number nor hint":    {client: client{}, says: oldCaller},
		"a number that is no number": {client: client{number: "x", namesKeys: true}, says: oldCaller},
	} {
		t.Run(name, func(t *testing.T) {
			identity := config.NewIdentity("")
			routes := refusingRoutes(t)
			origin := "https://" + listen(t, routes, identity).Addr().String()
			request := protocol.Request{Name: "home", WireGuardKey: hubfake.WireGuardKey("home").String()}
			status := c.client.post(t, origin+string(protocol.StatusRoute), identity.Keys.Fingerprint(), request)
			enrolment := c.client.post(t, origin+string(protocol.EnrolRoute), identity.Keys.Fingerprint(), request)

			listed := members.Lister{Store: routes.Enroller.Store}.History()
			if c.says == "" {
				assert.Empty(t, status)
				assert.Equal(t, protocol.UnknownKey, enrolment, "it is asked for its proof")
				assert.Empty(t, listed)
				return
			}
			assert.Equal(t, protocol.WrongProtocol, status)
			assert.Equal(t, protocol.WrongProtocol, enrolment)
			require.Len(t, listed, 1)
			assert.Equal(t, "home", listed[0].Name)
			assert.Equal(t, registry.Refused, listed[0].State)
			assert.Equal(t, protocol.WrongProtocol, listed[0].Code)
			assert.Contains(t, listed[0].Error, c.says)
		})
	}
}

func refusingRoutes(t *testing.T) Routes {
	records := hubfake.NewStore(t)
	enroller := &Enroller{
		Store:    records,
		Admitter: &Admitter{Store: records},
		Limits:   NewLimits(),
		Metrics:  metrics.New(),
		Log:      hubfake.Quiet(),
	}
	return Routes{Enroller: enroller, Workers: &Workers{Store: records}}
}

func TestARequestOfAnotherFormIsBlamedOnItsProtocol(t *testing.T) {
	identity := config.NewIdentity("")
	url := "https://" + listen(t, refusingRoutes(t), identity).Addr().String() + string(protocol.EnrolRoute)
	for _, body := range []string{`{"name": ["home"]}`, `{"node": "home"}`} {
		newer := client{number: "2", namesKeys: true}
		assert.Equal(t, protocol.WrongProtocol, newer.postBody(t, url, identity.Keys.Fingerprint(), []byte(body)))
		current := client{number: "1", namesKeys: true}
		assert.Equal(t, protocol.BadRequest, current.postBody(t, url, identity.Keys.Fingerprint(), []byte(body)))
	}
}

func TestOldWorkersThatKeepTryingAreNeverToldToSlowDown(t *testing.T) {
	enroller := refusingRoutes(t).Enroller
	old := Caller{Key: protocol.NewKeys().Fingerprint(), Source: netip.MustParseAddr("198.51.100.1")}
	request := protocol.Request{Name: "home", WireGuardKey: hubfake.WireGuardKey("home").String()}
	for range 500 {
		_, err := enroller.Enrol(t.Context(), old, request)
		require.True(t, fault.Has(err, protocol.WrongProtocol), err)
	}
}
