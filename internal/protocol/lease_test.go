package protocol

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEveryLeaseHasARosterOfAtLeastOneHub(t *testing.T) {
	single := &Lease{
		Server: "https://10.207.0.1:6443",
		Peers:  []Peer{{PublicKey: "key", Endpoint: "vps.test:51820"}},
	}
	assert.Equal(t, Roster{{
		Address:   netip.MustParseAddr("10.207.0.1"),
		PublicKey: "key",
		Endpoint:  "vps.test:51820",
		Server:    "https://10.207.0.1:6443",
	}}, single.AllHubs())
	assert.Empty(t, single.Roster, "what is saved stays as the hub sent it")

	several := &Lease{Roster: []Hub{{Endpoint: "a:1"}, {Endpoint: "b:1"}}}
	assert.Equal(t, []string{"a:1", "b:1"}, several.AllHubs().Endpoints())
}

func TestALeaseIsCurrentAtEachOfItsHubs(t *testing.T) {
	a := Peer{PublicKey: "A", Endpoint: "a:1"}
	b := Peer{PublicKey: "B", Endpoint: "b:1"}
	atA := &Lease{MTU: 1420, Peers: []Peer{a, b}}

	for name, test := range map[string]struct {
		held    Lease
		current bool
	}{
		"from the same hub":  {held: *atA, current: true},
		"from the other hub": {held: Lease{MTU: 1420, Peers: []Peer{b, a}}, current: true},
		"another MTU":        {held: Lease{MTU: 1380, Peers: []Peer{a, b}}},
		"before b joined":    {held: Lease{MTU: 1420, Peers: []Peer{a}}},
		"another key":        {held: Lease{MTU: 1420, Peers: []Peer{a, b}, Fingerprint: "old"}},
	} {
		assert.Equal(t, test.current, atA.IsCurrent(test.held.Version()), name)
	}

	withoutDigest := atA.Version()
	withoutDigest.Hubs = ""
	assert.False(t, atA.IsCurrent(withoutDigest))
}

func TestALeaseAddsTheHubsNewKeyAndDropsRetiredOnes(t *testing.T) {
	named := []Fingerprint{"old", "other"}
	var missing *Lease
	assert.Equal(t, named, missing.Trusted(named))

	rotated := &Lease{Fingerprint: "new", Retired: []Fingerprint{"old"}}
	assert.Equal(t, []Fingerprint{"other", "new"}, rotated.Trusted(named))
}
