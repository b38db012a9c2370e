package kube

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const maxBundle = 4 << 20

// CACerts fetches the server's CA bundle, and also returns the server's time, or else ours. As in k3s
// itself, the server is not verified yet and is sent no credentials: check the bundle with [HashCA].
func CACerts(ctx context.Context, server *url.URL) (bundle []byte, date time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.String()+"/cacerts", nil)
	if err != nil {
		return nil, time.Time{}, err
	}
	unverified := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // The caller checks the bundle's hash.
	connection := &http.Transport{TLSClientConfig: unverified, DisableKeepAlives: true}
	response, err := connection.RoundTrip(request)
	if err != nil {
		return nil, time.Time{}, err
	}
	defer response.Body.Close()
	if code := response.StatusCode; code != http.StatusOK {
		status := metav1.Status{Code: int32(code), Message: fmt.Sprint("/cacerts: HTTP ", code)}
		return nil, time.Time{}, &apierrors.StatusError{ErrStatus: status}
	}
	date, err = http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		date = time.Now()
	}
	bundle, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxBundle))
	return bundle, date, err
}

// HashCA returns what a k3s token holds for this bundle: the hash of the root that
// signed its first certificate if that is a later one in it, else of its bytes.
func HashCA(bundle []byte) string {
	if root := rootOf(certificatesIn(bundle)); root != nil {
		bundle = root.Raw
	}
	return fmt.Sprintf("%x", sha256.Sum256(bundle))
}

// certificatesIn passes over what is no certificate.
func certificatesIn(bundle []byte) []*x509.Certificate {
	var certificates []*x509.Certificate
	for {
		var block *pem.Block
		block, bundle = pem.Decode(bundle)
		if block == nil {
			return certificates
		}
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, certificate)
		}
	}
}

// rootOf climbs from the first certificate, and uses each of the others at most once. It returns nil if that leads to
// no root.
func rootOf(certificates []*x509.Certificate) *x509.Certificate {
	if len(certificates) == 0 {
		return nil
	}
	child := certificates[0]
	rest := slices.Clone(certificates[1:])
	for {
		at := slices.IndexFunc(rest, func(ca *x509.Certificate) bool { return child.CheckSignatureFrom(ca) == nil })
		if at < 0 {
			return nil
		}
		signer := rest[at]
		if signer.AuthorityKeyId == nil || bytes.Equal(signer.AuthorityKeyId, signer.SubjectKeyId) {
			return signer
		}
		child = signer
		rest = slices.Delete(rest, at, at+1)
	}
}

// SameCA reports whether two bundles begin with the same certificate, which is the one that signs the server's.
func SameCA(a, b []byte) bool {
	first, _ := pem.Decode(a)
	second, _ := pem.Decode(b)
	return first != nil && second != nil && bytes.Equal(first.Bytes, second.Bytes)
}
