package spec

import (
	"net/url"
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
	const a, b, gone = "https://a:6443", "https://b:6443", "https://gone:6443"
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
		"a first join":                 {two, "", k3s.Balancer{}, b},
		"its own answers":              {two, b, k3s.Balancer{}, b},
		"its own is dead":              {two, a, knows(a, "a:6443", "b:6443"), a},
		"its own has left":             {two, gone, knows(gone, "a:6443"), gone},
		"all but one have left":        {nil, gone, knows(gone, "b:6443"), gone},
		"it knows only the dead one":   {two, a, knows(a, "a:6443"), b},
		"it knows only strangers":      {two, gone, knows(gone, "other:6443"), b},
		"its list is another server's": {two, a, knows(gone, "b:6443"), b},
	} {
		s := Spec{Access: Access{Lease: &protocol.Lease{Roster: c.roster}}}
		s = s.At(&url.URL{Scheme: "https", Host: "b:6443"})
		s.Machine.EnvServer, s.Machine.Balancer = c.env, c.known
		assert.Equal(t, c.want, s.K3sServer(), name)
		assert.Equal(t, c.env == a && c.want == b, s.Abandons() != nil, name)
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
		s.Enrolment = state.Enrolment{Lease: lease}.Naming([]string{"a:51820", "b:51820"})
		assert.Equal(t, holds, s.LeaseNeed(false, time.Now()) == UseSaved, text)
		assert.Equal(t, holds, s.Enrolment.At(s.Hubs, nil).Lease != nil, text)
	}
}

func TestEachHubOfAListIsCheckedAndCountsOnce(t *testing.T) {
	layer := settings.OfWorker().ParseFile([]byte("hub: [a, 'b:0', 'A:51820,c:1']"), "f", "").Layer
	cfg, problems := ParseSettings(layer, nil)
	assert.Equal(t, []string{"a:51820", "c:1"}, cfg.Hubs)
	assert.ErrorContains(t, problems.Err(), "hub (f, line 1): is not host or host:port")
}
