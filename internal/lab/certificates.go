package lab

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"time"

	"github.com/stretchr/testify/require"
)

// The paths of certificates that k3s's client CA has issued, each without its .crt or .key.
const (
	AdminCertificate   = serverDir + "tls/client-admin"
	KubeletCertificate = "/var/lib/rancher/k3s/agent/client-kubelet"
)

// readKeyPair reads base.crt and base.key.
func (f filesystem) readKeyPair(base string) (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(f.Read(base+".crt")), []byte(f.Read(base+".key")))
}

// keyPair is readKeyPair for files that must be whole.
func (f filesystem) keyPair(base string) tls.Certificate {
	f.t.Helper()
	pair, err := f.readKeyPair(base)
	require.NoError(f.t, err)
	return pair
}

// DaysLeft returns how long one of the host's certificates lasts, or 0 while k3s is writing the certificate.
func (f filesystem) DaysLeft(base string) int {
	pair, err := f.readKeyPair(base)
	if err != nil {
		return 0
	}
	return int(time.Until(pair.Leaf.NotAfter).Hours() / 24)
}

// Redate signs a host's certificate anew with only this much time left, as if most of a year had passed.
func (c *Cluster) Redate(h *Host, base string, left time.Duration) {
	ca := c.keyPair(serverDir + "tls/client-ca")
	certificate := h.keyPair(base).Leaf
	certificate.NotAfter = time.Now().Add(left)
	der, err := x509.CreateCertificate(rand.Reader, certificate, ca.Leaf, certificate.PublicKey, ca.PrivateKey)
	require.NoError(c.t, err)
	h.Write(base+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}
