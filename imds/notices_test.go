package imds

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
)

const spotNotice = `{"action": "terminate", "time": "2030-01-02T03:04:05Z"}`

func TestPollGivesEachNoticeOnOneToken(t *testing.T) {
	mock := imdsmock.New(id)
	poller := NewPoller(serve(t, mock))
	defer poller.Close()
	notices, err := poller.Poll(t.Context())
	require.NoError(t, err)
	assert.Zero(t, notices)

	mock.Set(spotPath, spotNotice).Set(lifecyclePath, "Terminated\n").
		Set(rebalancePath, `{"noticeTime": "2030-01-02T03:00:00Z"}`)
	notices, err = poller.Poll(t.Context())
	require.NoError(t, err)
	assert.Equal(t, Notices{
		Spot:      &Interruption{Terminates: true, Time: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)},
		Lifecycle: "Terminated",
		Rebalance: true,
	}, notices)
	assert.Equal(t, 1, mock.Asked("api/token"))
}

func TestAMalformedNoticeIsAnErrorAndHidesNoOther(t *testing.T) {
	for _, text := range []string{"<html>", "{}", `{"action": "explode"}`} {
		poller := NewPoller(serve(t, imdsmock.New(id).Set(spotPath, text).Set(lifecyclePath, "Terminated")))
		notices, err := poller.Poll(t.Context())
		poller.Close()
		require.ErrorContains(t, err, spotPath)
		assert.Equal(t, Notices{Lifecycle: "Terminated"}, notices)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(spotNotice)
	f.Add("198.51.100.4")
	f.Add("")
	f.Fuzz(func(t *testing.T, text string) {
		notice, err := parseInterruption([]byte(text))
		assert.Equal(t, err == nil, notice != nil)
		if addr, err := parsePublicIP(text); err == nil {
			assert.Equal(t, strings.TrimSpace(text) != "", addr.Is4(), "an empty reply means none")
		}
	})
}

func TestATokenThatHasExpiredIsReplacedWithinThePoll(t *testing.T) {
	mock := imdsmock.New(id)
	poller := NewPoller(serve(t, mock))
	defer poller.Close()
	_, err := poller.Poll(t.Context())
	require.NoError(t, err)

	mock.Set(spotPath, `{"action": "terminate"}`).ExpireToken()
	notices, err := poller.Poll(t.Context())
	require.NoError(t, err)
	assert.NotNil(t, notices.Spot)

	mock.Fault(lifecyclePath, status(http.StatusUnauthorized))
	asked := mock.Asked(lifecyclePath)
	_, err = poller.Poll(t.Context())
	require.ErrorContains(t, err, "HTTP 401")
	assert.Equal(t, asked+2, mock.Asked(lifecyclePath), "it asks once more, and no more")
}

func TestALongFaultDoesNotUseUpTheRetryThatReplacesAToken(t *testing.T) {
	mock := imdsmock.New(id)
	poller := NewPoller(serve(t, mock))
	defer poller.Close()
	for _, path := range []string{spotPath, lifecyclePath, rebalancePath} {
		mock.Fault(path, status(http.StatusServiceUnavailable))
	}
	for range 40 { // The SDK's default quota lasts for 100 retries at most.
		_, err := poller.Poll(t.Context())
		require.ErrorContains(t, err, "\n  "+spotPath+": HTTP 503\n")
	}

	for _, path := range []string{spotPath, lifecyclePath, rebalancePath} {
		mock.Fault(path, nil)
	}
	mock.ExpireToken()
	_, err := poller.Poll(t.Context())
	require.NoError(t, err)
}

func TestA404ForTheTokenDoesNotMeanThatThereIsNoNotice(t *testing.T) {
	mock := imdsmock.New(id).Set(spotPath, spotNotice)
	mock.Fault("api/token", status(http.StatusNotFound))
	poller := NewPoller(serve(t, mock))
	defer poller.Close()

	_, err := poller.Poll(t.Context())
	require.ErrorContains(t, err, "\n  "+spotPath+": the request for an IMDSv2 token got HTTP 404\n")
	assert.Zero(t, mock.Asked(spotPath), "no IMDSv1")
}

func TestPollsKeepTheirConnections(t *testing.T) {
	mock := imdsmock.New(id)
	var mu sync.Mutex
	clients := map[string]bool{}
	poller := NewPoller(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		clients[r.RemoteAddr] = true
		mu.Unlock()
		mock.ServeHTTP(w, r)
	})))
	defer poller.Close()

	for range 5 {
		_, err := poller.Poll(t.Context())
		require.NoError(t, err)
	}
	mu.Lock()
	defer mu.Unlock()
	assert.LessOrEqual(t, len(clients), maxConnections)
}
