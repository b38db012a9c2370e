package k3sinstall

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/secret"
)

const maxTokenLength = 4096

// Token is a k3s join token. Printing it shows no secret.
type Token struct {
	text          secret.Text
	authorization secret.Text
	caHash        string
}

var (
	bootstrapForm = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
	hashForm      = regexp.MustCompile(`^([0-9a-f]{64})?$`)
)

// ParseToken trims text and checks it for one of k3s's forms: a password, a bootstrap
// token, or either behind K10 and the CA's hash. Its errors never repeat the text.
func ParseToken(text string) (Token, error) {
	const whole = "; copy the whole token, " +
		"as `k3s token create` prints it or /var/lib/rancher/k3s/server/agent-token holds it"
	text = strings.TrimSpace(text)
	err := k3s.CheckText(text, false)
	switch {
	case text == "":
		return Token{}, errors.New("is empty" + whole)
	case len(text) > maxTokenLength:
		return Token{}, fmt.Errorf("is longer than %d characters%s", maxTokenLength, whole)
	case err != nil:
		return Token{}, fmt.Errorf("%w; give the token alone, on one line", err)
	case strings.HasPrefix(text, "K3S_TOKEN="):
		return Token{}, errors.New("starts with K3S_TOKEN=; give the token alone")
	}

	var token Token
	credential, secure := strings.CutPrefix(text, "K10")
	if secure {
		hash, rest, found := strings.Cut(credential, "::")
		token.caHash, credential = strings.ToLower(hash), rest
		if !found || !hashForm.MatchString(token.caHash) {
			return Token{}, errors.New("starts with K10, but 64 hex digits and :: do not follow" + whole)
		}
		text = "K10" + token.caHash + "::" + credential
	}
	token.text = secret.New(text)
	if bootstrapForm.MatchString(credential) {
		token.authorization = secret.New("Bearer " + credential)
		return token, nil
	}
	if secure {
		_, credential, _ = strings.Cut(credential, ":")
		if credential == "" {
			return Token{}, errors.New("has neither user:password nor a bootstrap token after its ::" + whole)
		}
	}
	// An agent is always the user "node", whatever the token says.
	token.authorization = secret.New("Basic " + base64.StdEncoding.EncodeToString([]byte("node:"+credential)))
	return token, nil
}

// Reveal returns the token as k3s takes it.
func (t Token) Reveal() string { return t.text.Reveal() }

// String returns a mask.
func (Token) String() string { return secret.Mask }
