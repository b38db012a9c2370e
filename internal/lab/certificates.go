package lab

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"time"

	"github.com/stretchr/testify/require"
)

// Certificates that the client CA has issued, each without its .crt or .key.
const (
	AdminCertificate   = serverDir + "tls/client-admin"
	KubeletCertificate = "/var/lib/rancher/k3s/agent/client-kubelet"
)

func (h *Host) pair(base string) tls.Certificate {
	h.t.Helper()
	pair, err := tls.X509KeyPair([]byte(h.Read(base+".crt")), []byte(h.Read(base+".key")))
	require.NoError(h.t, err)
	return pair
}

// DaysLeft returns how long one of the host's certificates lasts, or 0 while k3s is writing it.
func (h *Host) DaysLeft(base string) int {
	pair, err := tls.X509KeyPair([]byte(h.Read(base+".crt")), []byte(h.Read(base+".key")))
	if err != nil {
		return 0
	}
	return int(time.Until(pair.Leaf.NotAfter).Hours() / 24)
}

// Redate makes a certificate on a host one that expires after this time, as if most of a year had passed.
func (c *Cluster) Redate(h *Host, base string, left time.Duration) {
	ca, old := c.pair(serverDir+"tls/client-ca"), h.pair(base).Leaf
	old.NotAfter = time.Now().Add(left)
	der, err := x509.CreateCertificate(rand.Reader, old, ca.Leaf, old.PublicKey, ca.PrivateKey)
	require.NoError(c.t, err)
	h.Write(base+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}
