package standin

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
)

const (
	bootstrapSecretType   = "bootstrap.kubernetes.io/token"
	bootstrapSecretPrefix = "bootstrap-token-"
)

var (
	// tokenForm matches K10HASH::USER:SECRET, in which all but the secret may be left out.
	tokenForm          = regexp.MustCompile(`^(?:K10([0-9a-f]{64})?::(?:[^:]*:)?)?(.*)$`)
	bootstrapTokenForm = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
)

// joinToken is the value of k3s's flag token.
type joinToken struct {
	// caHash is empty if the token accepts any CA.
	caHash string
	// secret is a password, or a bootstrap token of the form "id.secret".
	secret string
}

func parseToken(text string) joinToken {
	match := tokenForm.FindStringSubmatch(text)
	return joinToken{caHash: match[1], secret: match[2]}
}

func (t joinToken) checkCA(ca []byte) error {
	if t.caHash != "" && t.caHash != sha256Hex(ca) {
		return errors.New("token CA hash does not match the Cluster CA certificate hash")
	}
	return nil
}

// agentHeader returns the header with which an agent presents the token.
func (t joinToken) agentHeader() http.Header {
	if bootstrapTokenForm.MatchString(t.secret) {
		return http.Header{"Authorization": {"Bearer " + t.secret}}
	}
	return basicAuth("node", t.secret)
}

func basicAuth(user, password string) http.Header {
	request := http.Request{Header: http.Header{}}
	request.SetBasicAuth(user, password)
	return request.Header
}

func sha256Hex(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// BootstrapSecret returns the Secret that `k3s token create` writes for a token "id.secret".
func BootstrapSecret(token string, expires time.Time) Object {
	id, secret, _ := strings.Cut(token, ".")
	object := Object{
		Type: bootstrapSecretType,
		Data: map[string][]byte{
			"token-id":                       []byte(id),
			"token-secret":                   []byte(secret),
			"expiration":                     []byte(expires.UTC().Format(time.RFC3339)),
			"usage-bootstrap-authentication": []byte("true"),
			"auth-extra-groups":              []byte(bootstrapGroup),
		},
	}
	object.Metadata.Name = bootstrapSecretPrefix + id
	return object
}
