package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

func TestTheSkewBetweenServers(t *testing.T) {
	roster := report.Roster{Hubs: []report.RosterHub{{Name: "a", Self: true}, {Name: "b"}}}
	for name, c := range map[string]struct {
		from, other, to string
		onSQLite        bool
		refusal         string
	}{
		"one minor ahead":            {from: "v1.34.3+k3s1", other: "v1.34.3+k3s1", to: "v1.35.0+k3s1"},
		"a patch behind a newer one": {from: "v1.34.3+k3s1", other: "v1.35.0+k3s1", to: "v1.34.4+k3s1"},
		"to the stepping stone":      {from: "v1.33.5+k3s1", other: "v1.33.5+k3s1", to: firstWithEtcd3526},
		"from the stepping stone":    {from: firstWithEtcd3526, other: "v1.33.8+k3s1", to: "v1.34.3+k3s1"},
		"past it, with SQLite":       {from: "v1.33.5+k3s1", to: "v1.34.3+k3s1", onSQLite: true},
		"two minors ahead": {
			from: "v1.35.0+k3s1", other: "v1.34.3+k3s1", to: "v1.36.0+k3s1",
			refusal: "these servers: b runs v1.34.3+k3s1",
		},
		"past the stepping stone": {
			from: "v1.33.7+k3s1", other: firstWithEtcd3526, to: "v1.34.3+k3s1",
			refusal: "first: this server runs v1.33.7+k3s1",
		},
		"before another has reached it": {
			from: firstWithEtcd3526, other: "v1.33.5+k3s1", to: "v1.34.3+k3s1",
			refusal: "first: b runs v1.33.5+k3s1",
		},
	} {
		to, err := k3sinstall.ParseVersion(c.to)
		require.NoError(t, err)
		running := versions{server: c.from, others: []*kube.Node{{Name: "b", Version: c.other}}}

		err = checkSkew(running, to, roster, !c.onSQLite)
		if c.refusal == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.refusal, name)
		}
	}
}
