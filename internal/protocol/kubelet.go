package protocol

import (
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
)

// KubeletProof shows that a machine has the key of a kubelet's certificate. With it, a worker returns to a hub
// that was restored from a backup older than its lease.
type KubeletProof struct {
	// Chain is the certificate and its intermediates, as DER.
	Chain [][]byte `json:"chain"`
	// Signature is ECDSA with SHA-256, of the sender's own keys. So the proof is of no use to anybody else.
	Signature []byte `json:"signature"`
}

func kubeletMessage(node Fingerprint, wireGuardKey string) []byte {
	return fmt.Appendf(nil, "wgjoin kubelet proof;tls=%s;wireguard=%s", node, wireGuardKey)
}

// ProveKubelet returns nil if there is no certificate, or none that can sign.
func ProveKubelet(certificate *tls.Certificate, node Fingerprint, wireGuardKey string) *KubeletProof {
	if certificate == nil {
		return nil
	}
	signer, ok := certificate.PrivateKey.(crypto.Signer)
	if !ok {
		return nil
	}
	signature, err := crypto.SignMessage(signer, rand.Reader, kubeletMessage(node, wireGuardKey), crypto.SHA256)
	if err != nil {
		return nil
	}
	return &KubeletProof{Chain: certificate.Certificate, Signature: signature}
}

// Verify fails unless the CA in bundle has issued the certificate to the kubelet of the node that the request names.
func (p KubeletProof) Verify(bundle []byte, node Fingerprint, request Request, now time.Time) error {
	roots, err := cert.NewPoolFromBytes(bundle)
	if err != nil {
		return err
	}
	chain, err := x509.ParseCertificates(slices.Concat(p.Chain...))
	if err != nil {
		return err
	}
	if len(chain) == 0 || chain[0].Subject.CommonName != "system:node:"+request.Name {
		return errors.New("the certificate is not this node's")
	}

	options := x509.VerifyOptions{
		Roots:         roots,
		Intermediates: x509.NewCertPool(),
		CurrentTime:   now,
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return err
	}
	return chain[0].CheckSignature(x509.ECDSAWithSHA256, kubeletMessage(node, request.WireGuardKey), p.Signature)
}
