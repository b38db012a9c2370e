package protocol

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// playedHub refuses with a code, or grants if that is empty.
type playedHub struct {
	address string
	calls   atomic.Int32
	// dead makes it take no connection, and answer on none that it has.
	dead atomic.Bool
}

func playHub(t *testing.T, keys Keys, code fault.Code) *playedHub {
	certificate, err := keys.Certificate()
	require.NoError(t, err)
	hub := &playedHub{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		hub.calls.Add(1)
		if hub.dead.Load() {
			<-r.Context().Done()
		} else if code != "" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(fault.Error{Code: code, What: "refused"})
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	hub.address = server.Listener.Addr().String()
	return hub
}

// clientOf returns a client of these hubs, and a function that asks through it for the status.
func clientOf(t *testing.T, keys Keys, hubs ...*playedHub) (*Client, func() error) {
	where := Hubs{Watch: true}
	byAddress := map[string]*playedHub{}
	for _, hub := range hubs {
		where.Addresses = append(where.Addresses, hub.address)
		byAddress[hub.address] = hub
	}
	where.Named = where.Addresses

	c := NewClientOf(where, []Fingerprint{keys.Fingerprint()}, NewKeys())
	c.Transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		hub := byAddress[address]
		if hub == nil {
			return nil, errors.New("connection refused")
		}
		if hub.dead.Load() {
			<-ctx.Done()
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	t.Cleanup(c.Close)
	return c, func() error {
		_, err := StatusRoute.Post(t.Context(), c, struct{}{})
		return err
	}
}

func TestAClientPassesOverHubsThatCannotServeAndStaysWithOneThatDoes(t *testing.T) {
	t.Parallel()
	keys := NewKeys()
	dead := playHub(t, keys, "")
	stranger := playHub(t, NewKeys(), "")
	good := playHub(t, keys, "")
	cutOff := playHub(t, keys, NoQuorum)
	busy := playHub(t, keys, Unavailable)
	dead.dead.Store(true)
	c, ask := clientOf(t, keys, stranger, cutOff, busy, dead, good)
	require.NoError(t, ask())
	c.Close()
	require.NoError(t, ask())
	assert.Equal(t, []int32{0, 1, 1, 2},
		[]int32{stranger.calls.Load(), cutOff.calls.Load(), busy.calls.Load(), good.calls.Load()})
	assert.Equal(t, good.address, c.InUse().Address)
}

func TestAHubThatIsYetToBeUpgradedIsPassedOver(t *testing.T) {
	t.Parallel()
	keys := NewKeys()
	upgraded := playHub(t, keys, "")
	c, ask := clientOf(t, keys, playHub(t, keys, WrongProtocol), upgraded)
	require.NoError(t, ask())
	assert.Equal(t, upgraded.address, c.InUse().Address)

	_, ask = clientOf(t, keys, playHub(t, keys, WrongProtocol), playHub(t, keys, NoQuorum))
	assert.Equal(t, NoQuorum, fault.From(ask()).Code, "the upgraded hub may be back soon")
}

func TestAClientGivesUpWithTheCauseThatAHubGave(t *testing.T) {
	t.Parallel()
	keys := NewKeys()
	cutOff := playHub(t, keys, NoQuorum)
	dead := playHub(t, keys, "")
	unasked := playHub(t, keys, "")
	dead.dead.Store(true)
	_, ask := clientOf(t, keys, cutOff, dead, cutOff)
	assert.Equal(t, NoQuorum, fault.From(ask()).Code)
	assert.EqualValues(t, 1, cutOff.calls.Load())

	_, ask = clientOf(t, keys, playHub(t, keys, BadInvite), unasked)
	assert.Equal(t, BadInvite, fault.From(ask()).Code)
	assert.Zero(t, unasked.calls.Load(), "every hub would say the same")

	c, ask := clientOf(t, NewKeys(), unasked)
	c.hubs.Addresses = append([]string{"127.0.0.1:1"}, c.hubs.Addresses...)
	assert.Equal(t, fault.WrongHub, fault.From(ask()).Code)
}

func TestACallGoesToAnotherHubWhenItsOwnDiesOnAnOpenConnection(t *testing.T) {
	t.Parallel()
	keys := NewKeys()
	first := playHub(t, keys, "")
	second := playHub(t, keys, "")
	c, ask := clientOf(t, keys, first, second)
	require.NoError(t, ask())
	first.dead.Store(true)
	require.NoError(t, ask())
	assert.Equal(t, second.address, c.InUse().Address)
}
