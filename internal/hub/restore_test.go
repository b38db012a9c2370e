package hub

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// loseLeases is a restore, without the database, of a backup that was made as the fixture was.
func (f *fixture) loseLeases(backup registry.Records, made time.Time) {
	f.stop()
	restored, _ := backup.Restore(made, nil, time.Now())
	require.NoError(f.t, store.Replace(f.databasePath(), restored))
	f.open()
}

func TestOfTheNodesThatARestoreHasLostOnlyTheEphemeralOnesAreReaped(t *testing.T) {
	f := newFixture(t)
	made := time.Now()
	backup := f.store.Snapshot()
	f.addInstance(protocol.NewKeys())
	f.register("home", f.must(f.joinByInvite(protocol.NewKeys(), "home")), "")
	f.watch(0)
	f.eventually("the instance's Node is marked", func() bool { return f.cachedEphemeral(instance) })
	f.loseLeases(backup, made)

	f.heardFrom = netip.MustParseAddr("192.168.0.2")
	f.watch(time.Hour)
	require.Equal(t, 2, f.count(standin.Nodes), "only its LAN has reached the hub")
	f.heardFrom = netip.MustParseAddr("198.51.100.1")
	f.watch(time.Hour)
	left, _ := f.api.Call(http.MethodGet, standin.Nodes, nil)
	require.Len(t, left.Items, 1)
	assert.Equal(t, "home", left.Items[0].Metadata.Name)
}

// kubeletOf returns a certificate that this fixture's k3s has issued for a node.
func (f *fixture) kubeletOf(name string) *tls.Certificate {
	dir := f.root.At("k3s/server/tls/")
	ca, err := tls.LoadX509KeyPair(dir+"/client-ca.crt", dir+"/client-ca.key")
	require.NoError(f.t, err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(f.t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "system:node:" + name}, NotAfter: time.Now().Add(time.Hour),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca.Leaf, key.Public(), ca.PrivateKey)
	require.NoError(f.t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

func TestAKubeletsProofServesOnlyItsSenderItsNodeAndARestore(t *testing.T) {
	f := newFixture(t)
	made := time.Now()
	keys := protocol.NewKeys()
	ask := func(certificate *tls.Certificate, signedFor protocol.Keys) error {
		request := protocol.Request{Name: "home", WireGuardKey: keys.Tunnel().PublicKey().String()}
		request.Kubelet = protocol.ProveKubelet(certificate, signedFor.Fingerprint(), request.WireGuardKey)
		_, err := f.enrol(keys, request)
		return err
	}
	backup := f.store.Snapshot()
	lease := protocol.Lease{Address: netip.MustParsePrefix("10.207.0.9/28")}
	f.register("home", protocol.Reply{Lease: lease}, "")
	require.True(t, fault.Has(ask(f.kubeletOf("home"), keys), protocol.UnknownKey), "there was no restore")

	f.loseLeases(backup, made)
	for why, err := range map[string]error{
		"another node's":    ask(f.kubeletOf("other"), keys),
		"another cluster's": ask(newFixture(t).kubeletOf("home"), keys),
		"a copied proof":    ask(f.kubeletOf("home"), protocol.NewKeys()),
	} {
		assert.True(t, fault.Has(err, protocol.UnknownKey), "%s: %v", why, err)
	}
	require.NoError(t, ask(f.kubeletOf("home"), keys))
	assert.Equal(t, lease.Address.Addr(), f.lister().Recorded()[0].Address)
}
