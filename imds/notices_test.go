package imds

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
)

const (
	spotPath   = "spot/instance-action"
	spotNotice = `{"action": "terminate", "time": "2030-01-02T03:04:05Z"}`
)

func TestPollGivesEachNoticeOnOneToken(t *testing.T) {
	mock := imdsmock.New(id)
	poller := NewPoller(serve(t, mock))
	defer poller.Close()
	notices, err := poller.Poll(t.Context())
	require.NoError(t, err)
	assert.Zero(t, notices)

	mock.Set(spotPath, spotNotice).Set(lifecyclePath, "Terminated\n").
		Set("events/recommendations/rebalance", `{"noticeTime": "2030-01-02T03:00:00Z"}`)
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

	mock.Set("spot/instance-action", `{"action": "terminate"}`).ExpireToken()
	notices, err := poller.Poll(t.Context())
	require.NoError(t, err)
	assert.NotNil(t, notices.Spot)

	mock.Fault(lifecyclePath, status(http.StatusUnauthorized))
	asked := mock.Asked(lifecyclePath)
	_, err = poller.Poll(t.Context())
	require.ErrorContains(t, err, "HTTP 401")
	assert.Equal(t, asked+2, mock.Asked(lifecyclePath), "it asks once more, and no more")
}
