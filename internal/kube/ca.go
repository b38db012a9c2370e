package kube

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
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
		at = slices.IndexFunc(rest, func(ca *x509.Certificate) bool { return child.CheckSignatureFrom(ca) == nil })
		if at < 0 {
			break
		}
		if root := rest[at]; root.AuthorityKeyId == nil || bytes.Equal(root.AuthorityKeyId, root.SubjectKeyId) {
			bundle = root.Raw
			break
		}
	}
	return fmt.Sprintf("%x", sha256.Sum256(bundle))
}
