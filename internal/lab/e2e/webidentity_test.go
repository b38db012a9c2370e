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

// trustPolicy is a role's trust policy, as the module writes it.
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
	// policies and sessions are by the role's ARN.
	policies map[string]trustPolicy
	sessions map[string]aws.Credentials
}

func newWebIdentity(t *testing.T, m moto, identity report.AWSIdentity, s state) *webIdentity {
	w := &webIdentity{
		aws:      m,
		issuer:   identity.Issuer,
		keys:     publishedKeys(t, m, identity),
		policies: map[string]trustPolicy{},
		sessions: map[string]aws.Credentials{},
	}
	for _, name := range []string{"hub", "autoscaler"} {
		role := s.resources["aws_iam_role/"+name]
		var policy trustPolicy
		require.NoError(t, json.Unmarshal([]byte(role.Trust), &policy))

		arn := "arn:aws:iam::" + account + ":role/" + role.Name
		w.policies[arn] = policy
		w.sessions[arn] = m.assume(arn, name)
	}
	return w
}

// publishedKeys finds the issuer's keys in its bucket as STS would, and returns them by ID.
func publishedKeys(t *testing.T, m moto, identity report.AWSIdentity) map[string]*ecdsa.PublicKey {
	published := func(url string) []byte {
		atMoto := strings.Replace(url, identity.Issuer, lab.STSEndpoint+"/"+identity.Bucket, 1)
		return []byte(m.host.Must("curl", "-fsS", atMoto))
	}

	var discovery kube.Discovery
	require.NoError(t, json.Unmarshal(published(identity.Issuer+"/.well-known/openid-configuration"), &discovery))
	require.Equal(t, identity.Issuer, discovery.Issuer)
	var set struct{ Keys []struct{ Kid, X, Y string } }
	require.NoError(t, json.Unmarshal(published(discovery.KeysURL), &set))

	keys := map[string]*ecdsa.PublicKey{}
	for _, key := range set.Keys {
		point := slices.Concat([]byte{4}, unpadded(key.X), unpadded(key.Y))
		public, err := ecdsa.ParseUncompressedPublicKey(elliptic.P256(), point)
		require.NoError(t, err)
		keys[key.Kid] = public
	}
	return keys
}

// unpadded decodes base64 in the form that tokens and keys use.
func unpadded(text string) []byte {
	data, _ := base64.RawURLEncoding.DecodeString(text) // What is malformed fails the next check.
	return data
}

// tokenClaims are the issuer, the subject and the audiences of a token.
type tokenClaims struct {
	Iss string
	Sub string
	Aud []string
}

// verify returns the claims of a token, or nil unless one of the published keys has signed the token.
func (w *webIdentity) verify(token string) *tokenClaims {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil
	}
	var head struct{ Kid string }
	if err := json.Unmarshal(unpadded(parts[0]), &head); err != nil {
		return nil
	}
	var claims tokenClaims
	if err := json.Unmarshal(unpadded(parts[1]), &claims); err != nil {
		return nil
	}

	key := w.keys[head.Kid]
	signature := unpadded(parts[2])
	if key == nil || len(signature) != 64 {
		return nil
	}
	digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	r := new(big.Int).SetBytes(signature[:32])
	s := new(big.Int).SetBytes(signature[32:])
	if !ecdsa.Verify(key, digest[:], r, s) {
		return nil
	}
	return &claims
}

// admits reports whether a token is genuine, and is the very one that a role's trust policy names.
func (w *webIdentity) admits(role, token string) bool {
	claims := w.verify(token)
	if claims == nil || claims.Iss != w.issuer || len(claims.Aud) != 1 {
		return false
	}
	statements := w.policies[role].Statement
	if len(statements) != 1 {
		return false
	}
	provider := strings.TrimPrefix(claims.Iss, "https://")
	has := map[string]string{provider + ":aud": claims.Aud[0], provider + ":sub": claims.Sub}
	return maps.Equal(has, statements[0].Condition.StringEquals)
}

// ServeHTTP passes signed calls on to moto. A call with no signature asks to assume a role with a token.
func (w *webIdentity) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		w.aws.proxy().ServeHTTP(out, r)
		return
	}

	role := r.FormValue("RoleArn")
	if !w.admits(role, r.FormValue("WebIdentityToken")) {
		out.WriteHeader(http.StatusForbidden)
		fmt.Fprint(out, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
		return
	}

	session := w.sessions[role]
	fmt.Fprintf(out, "<%sResponse><%[1]sResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s"+
		"</SecretAccessKey><SessionToken>%s</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration>"+
		"</Credentials></%[1]sResult></%[1]sResponse>",
		r.FormValue("Action"), session.AccessKeyID, session.SecretAccessKey, session.SessionToken)
}
