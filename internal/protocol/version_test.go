package protocol

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

func TestAHubServesOnlyTheProtocolsThatItKnows(t *testing.T) {
	require.NoError(t, CheckCaller(Current))
	require.NoError(t, CheckCaller(OldestServed))
	for caller, fix := range map[Version]string{
		OldestServed - 1: "build its image again",
		Current + 1:      "upgrade wgjoin on the hub first",
	} {
		refusal := fault.From(CheckCaller(caller))
		assert.Equal(t, WrongProtocol, refusal.Code)
		assert.Equal(t, fault.Final, refusal.Kind)
		assert.Contains(t, refusal.What, fmt.Sprint(caller))
		assert.Contains(t, refusal.Fix, fix)
	}
}

func TestACallerRefusesOnlyAHubThatIsOlder(t *testing.T) {
	for name, test := range map[string]struct {
		number  string
		status  int
		refused bool
	}{
		"the same":                {number: fmt.Sprint(Current), status: http.StatusOK},
		"newer":                   {number: fmt.Sprint(Current + 1), status: http.StatusOK},
		"no number, which is 1":   {status: http.StatusOK},
		"older":                   {number: fmt.Sprint(Current - 1), status: http.StatusOK, refused: true},
		"not a number":            {number: "one", status: http.StatusOK, refused: true},
		"older than the route is": {status: http.StatusNotFound, refused: true},
	} {
		hub := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, Current, Announced(r.Header, 0))
			w.Header().Set(versionHeader, test.number)
			w.WriteHeader(test.status)
			fmt.Fprint(w, "{}")
		})
		_, err := StatusRoute.Call(t.Context(), sample.InProcess{Handler: hub}, "https://hub", struct{}{})
		assert.Equal(t, test.refused, err != nil, name)
		assert.Equal(t, test.refused, fault.Has(err, WrongProtocol), name)
	}
}
