package spec

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

func TestK3sIsGivenAnotherServerOnlyIfItKnowsOfNoneThatIsLeft(t *testing.T) {
	const (
		a    = "https://a:6443"
		b    = "https://b:6443"
		gone = "https://gone:6443"
	)
	knows := func(server string, addresses ...string) k3s.Balancer {
		return k3s.Balancer{ServerURL: server, ServerAddresses: addresses}
	}
	two := []protocol.Hub{{Server: a}, {Server: b}}
	for name, c := range map[string]struct {
		roster []protocol.Hub
		env    string
		known  k3s.Balancer
		want   string
	}{
		"a first join":    {roster: two, want: b},
		"its own answers": {roster: two, env: b, want: b},
		"its own is dead": {
			roster: two,
			env:    a,
			known:  knows(a, "a:6443", "b:6443"),
			want:   a,
		},
		"its own has left": {
			roster: two,
			env:    gone,
			known:  knows(gone, "a:6443"),
			want:   gone,
		},
		"all but one have left":      {env: gone, known: knows(gone, "b:6443"), want: gone},
		"it knows only the dead one": {roster: two, env: a, known: knows(a, "a:6443"), want: b},
		"it knows only strangers": {
			roster: two,
			env:    gone,
			known:  knows(gone, "other:6443"),
			want:   b,
		},
		"its list is another server's": {roster: two, env: a, known: knows(gone, "b:6443"), want: b},
	} {
		lease := &protocol.Lease{Server: b, Roster: c.roster}
		servers, err := ServersOf(lease)
		require.NoError(t, err, name)
		access := Access{Lease: lease, Servers: servers}
		env := InstalledEnv{Server: c.env, Balancer: c.known}

		require.Equal(t, b, servers[0].String(), "%s: the hub that gave the lease comes first", name)
		assert.Equal(t, c.want, env.ServerFor(access, servers[0]), name)
		assert.Equal(t, c.env == a && c.want == b, env.Abandons(access, servers[0]) != nil, name)
	}
}

func TestALeaseHoldsWhileTheSettingsNameAnyOfItsHubs(t *testing.T) {
	lease := &protocol.Lease{Roster: []protocol.Hub{{Endpoint: "a:51820"}, {Endpoint: "c:51820"}}}
	for text, holds := range map[string]bool{"a": true, "b,a": true, "d, B, b": true, "c": true, "d,e": false} {
		layer := settings.Layer{}
		layer.Set(settings.Hub, "", text)
		cfg, problems := ParseSettings(layer, nil)
		require.NoError(t, problems.Err())
		s := Spec{Settings: cfg}
		s.Machine.CertExpires = time.Now().Add(time.Hour)
		s.Enrolment = state.Enrolment{Lease: lease}.WithNamed([]string{"a:51820", "b:51820"})
		assert.Equal(t, holds, s.LeaseNeed(false, time.Now()) == UseSaved, text)
		assert.Equal(t, holds, s.Enrolment.ForSettings(s.Hubs, nil).Lease != nil, text)
	}
}

func TestEachHubOfAListIsCheckedAndCountsOnce(t *testing.T) {
	layer := settings.OfWorker().ParseFile([]byte("hub: [a, 'b:0', 'A:51820,c:1']"), "f", "").Layer
	cfg, problems := ParseSettings(layer, nil)
	assert.Equal(t, []string{"a:51820", "c:1"}, cfg.Hubs)
	assert.ErrorContains(t, problems.Err(), "hub (f, line 1): is not host or host:port")
}
