package kube

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

// HashCA returns what a k3s token holds for this bundle: the hash of the root that
// signed its first certificate if that is a later one in it, else of its bytes.
func HashCA(bundle []byte) string {
	var rest []*x509.Certificate
	for block, more := pem.Decode(bundle); block != nil; block, more = pem.Decode(more) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			rest = append(rest, certificate)
		}
	}
	// Climb from the first certificate, using each of the others at most once.
	for at := 0; len(rest) > 1; {
		child := rest[at]
		rest = slices.Delete(rest, at, at+1)
		if at = slices.IndexFunc(rest, func(parent *x509.Certificate) bool { return child.CheckSignatureFrom(parent) == nil }); at < 0 {
			break
		}
		if parent := rest[at]; parent.AuthorityKeyId == nil || bytes.Equal(parent.AuthorityKeyId, parent.SubjectKeyId) {
			bundle = parent.Raw
			break
		}
	}
	return fmt.Sprintf("%x", sha256.Sum256(bundle))
}

// ErrNoCA means that what should be a CA bundle is none.
var ErrNoCA = errors.New("the CA bundle holds no certificate")

// Trust makes bundle the client's CA. It also verifies the connection that
// fetched the bundle, which saves the round trips of making another.
func (c *Client) Trust(bundle []byte) error {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(bundle) {
		return ErrNoCA
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, chain := range c.unverified {
		if err := c.verify(roots, chain); err != nil {
			return err
		}
	}
	c.roots, c.unverified = roots, nil
	return nil
}

func (c *Client) verifyConnection(state tls.ConnectionState) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.roots == nil {
		c.unverified = append(c.unverified, state.PeerCertificates)
		return nil
	}
	return c.verify(c.roots, state.PeerCertificates)
}

func (c *Client) verify(roots *x509.CertPool, chain []*x509.Certificate) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), DNSName: c.server.Hostname()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err
}
