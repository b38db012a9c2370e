package metrics

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

func TestTheAlertRulesNameOnlyMetricsThatAreServed(t *testing.T) {
	now := time.Now()
	ready := registry.Member{State: registry.Ready, CertificateExpires: now}
	handler := New().Handler(Source{
		Members:       func() []registry.Member { return []registry.Member{ready} },
		History:       func() []registry.Member { return []registry.Member{{State: registry.Refused, Ended: now}} },
		Peers:         func() int { return 2 },
		Capacity:      10,
		ServerExpires: func() (time.Time, error) { return now, nil },
		Relayed:       func() (uint64, error) { return 0, nil },
		Stale:         func() bool { return true },
		LastBackup:    func() time.Time { return time.Time{} },
	})
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	names := regexp.MustCompile(`wgjoin_hub_\w+`).FindAllString(string(sample.Read(t, "../../../docs/alerts.yaml")), -1)
	assert.NotEmpty(t, names)
	for _, name := range names {
		assert.Regexp(t, "\n"+name+"[ {]", reply.Body.String())
	}
	for _, line := range []string{
		"stale 1", "failing_joins 1", "last_backup_timestamp_seconds 0", `pool_addresses{state="free"} 7`,
	} {
		assert.Contains(t, reply.Body.String(), "\nwgjoin_hub_"+line+"\n")
	}
}
