package netmap

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/secret"
)

func lease() protocol.Lease {
	return protocol.Lease{Address: prefixes("10.207.0.2/16")[0], MTU: 1420, Peers: []protocol.Peer{
		{PublicKey: sample.PeerKey, Endpoint: "203.0.113.7:51820", AllowedIPs: prefixes("10.207.0.1/16")},
	}}
}

var leaseKey = revealKey(secret.New(sample.PrivateKey))

func TestALeaseGivesTheSameMapAsItsFile(t *testing.T) {
	got, err := FromLease(leaseKey, lease())
	require.NoError(t, err)
	assert.Equal(t, parse(t, edit("PresharedKey = "+sample.PresharedKey, "")), got)
}

func TestALeaseIsCheckedAsAFileIs(t *testing.T) {
	for want, change := range map[string]func(*protocol.Lease){
		"is not an address":      func(l *protocol.Lease) { l.Address = netip.Prefix{} },
		"an MTU of 0":            func(l *protocol.Lease) { l.MTU = 0 },
		"0 peers":                func(l *protocol.Lease) { l.Peers = nil },
		"not a WireGuard key":    func(l *protocol.Lease) { l.Peers[0].PublicKey += "\nPostUp = x" },
		"is not host:port":       func(l *protocol.Lease) { l.Peers[0].Endpoint = "vps" },
		"would send all traffic": func(l *protocol.Lease) { l.Peers[0].AllowedIPs = prefixes("0.0.0.0/0") },
		"the tunnel's own range": func(l *protocol.Lease) { l.Peers[0].Endpoint = "10.207.0.1:51820" },
		"own public key":         func(l *protocol.Lease) { l.Peers[0].PublicKey = leaseKey.PublicKey().String() },
		"as the one at peer 1":   func(l *protocol.Lease) { l.Peers = append(l.Peers, l.Peers[0]) },
	} {
		changed := lease()
		change(&changed)
		_, err := FromLease(leaseKey, changed)
		require.ErrorContains(t, err, want)
	}
}
