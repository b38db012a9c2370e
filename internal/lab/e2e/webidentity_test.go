//go:build e2e

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/report"
)

// trustPolicy is one that the module writes.
type trustPolicy struct {
	Statement []struct {
		Condition struct{ StringEquals map[string]string }
	}
}

// webIdentity stands in front of moto, and does what moto leaves out: it checks a token against the documents in the
// issuer's bucket and the role's trust policy.
type webIdentity struct {
	aws    moto
	issuer string
	keys   map[string]*ecdsa.PublicKey
	// These are by the role's ARN.
	policies map[string]trustPolicy
	sessions map[string]aws.Credentials
}

func newWebIdentity(t *testing.T, m moto, identity report.AWSIdentity, s state) *webIdentity {
	w := &webIdentity{m, identity.Issuer, map[string]*ecdsa.PublicKey{}, map[string]trustPolicy{},
		map[string]aws.Credentials{}}
	published := func(url string) []byte {
		return []byte(m.host.Must("curl", "-fsS",
			strings.Replace(url, identity.Issuer, lab.STSEndpoint+"/"+identity.Bucket, 1)))
	}
	var discovery kube.Discovery
	require.NoError(t, json.Unmarshal(published(identity.Issuer+"/.well-known/openid-configuration"), &discovery))
	require.Equal(t, identity.Issuer, discovery.Issuer)
	var set struct{ Keys []struct{ Kid, X, Y string } }
	require.NoError(t, json.Unmarshal(published(discovery.KeysURL), &set))
	for _, key := range set.Keys {
		public, err := ecdsa.ParseUncompressedPublicKey(elliptic.P256(),
			slices.Concat([]byte{4}, unpadded(key.X), unpadded(key.Y)))
		require.NoError(t, err)
		w.keys[key.Kid] = public
	}
	for _, name := range []string{"hub", "autoscaler"} {
		var policy trustPolicy
		role := s.resources["aws_iam_role/"+name]
		require.NoError(t, json.Unmarshal([]byte(role.Trust), &policy))
		arn := "arn:aws:iam::" + account + ":role/" + role.Name
		w.policies[arn] = policy
		w.sessions[arn] = m.assume(arn, name)
	}
	return w
}

func unpadded(text string) []byte {
	data, _ := base64.RawURLEncoding.DecodeString(text) // What is malformed fails the next check.
	return data
}

func (w *webIdentity) admits(role, token string) bool {
	parts := append(strings.Split(token, "."), "", "")
	var head struct{ Kid string }
	var claims struct {
		Iss, Sub string
		Aud      []string
	}
	signature := unpadded(parts[2])
	digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	if json.Unmarshal(unpadded(parts[0]), &head) != nil || json.Unmarshal(unpadded(parts[1]), &claims) != nil ||
		w.keys[head.Kid] == nil || len(signature) != 64 || claims.Iss != w.issuer || len(claims.Aud) != 1 {
		return false
	}
	r := new(big.Int).SetBytes(signature[:32])
	s := new(big.Int).SetBytes(signature[32:])
	provider := strings.TrimPrefix(claims.Iss, "https://")
	has := map[string]string{provider + ":aud": claims.Aud[0], provider + ":sub": claims.Sub}
	return ecdsa.Verify(w.keys[head.Kid], digest[:], r, s) && len(w.policies[role].Statement) == 1 &&
		maps.Equal(has, w.policies[role].Statement[0].Condition.StringEquals)
}

func (w *webIdentity) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		w.aws.proxy().ServeHTTP(out, r)
	} else if role := r.FormValue("RoleArn"); w.admits(role, r.FormValue("WebIdentityToken")) {
		session := w.sessions[role]
		fmt.Fprintf(out, "<%sResponse><%[1]sResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s"+
			"</SecretAccessKey><SessionToken>%s</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration>"+
			"</Credentials></%[1]sResult></%[1]sResponse>",
			r.FormValue("Action"), session.AccessKeyID, session.SecretAccessKey, session.SessionToken)
	} else {
		out.WriteHeader(http.StatusForbidden)
		fmt.Fprint(out, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
	}
}
