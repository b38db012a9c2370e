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

// securePrefix starts a token that pins the hash of the server's CA.
const securePrefix = "K10"

const copyWholeToken = "copy the whole token, " +
	"as `k3s token create` prints it or /var/lib/rancher/k3s/server/agent-token holds it"

var (
	bootstrapForm = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
	hexForm       = regexp.MustCompile(`^[0-9a-f]+$`)
)

// ParseToken trims text and checks it for one of k3s's forms: a password, a bootstrap token, or either behind K10 and
// the CA's hash. Its errors never repeat the text.
func ParseToken(text string) (Token, error) {
	text = strings.TrimSpace(text)
	if err := checkTokenText(text); err != nil {
		return Token{}, err
	}
	if rest, secure := strings.CutPrefix(text, securePrefix); secure {
		return parseSecureToken(rest)
	}

	token := Token{text: secret.New(text), authorization: basicAuthorization(text)}
	if bootstrapForm.MatchString(text) {
		token.authorization = bearerAuthorization(text)
	}
	return token, nil
}

func checkTokenText(text string) error {
	if text == "" {
		return errors.New("is empty; " + copyWholeToken)
	}
	if len(text) > maxTokenLength {
		return fmt.Errorf("is longer than %d characters; %s", maxTokenLength, copyWholeToken)
	}
	if err := k3s.CheckText(text, false); err != nil {
		return fmt.Errorf("%w; give the token alone, on one line", err)
	}
	if strings.HasPrefix(text, "K3S_TOKEN=") {
		return errors.New("starts with K3S_TOKEN=; give the token alone")
	}
	return nil
}

// parseSecureToken takes what follows K10: HASH::USER:PASSWORD or HASH::BOOTSTRAP-TOKEN. The hash may be empty.
func parseSecureToken(rest string) (Token, error) {
	hash, credential, found := strings.Cut(rest, "::")
	hash = strings.ToLower(hash)
	isSHA256 := len(hash) == 64 && hexForm.MatchString(hash)
	if !found || hash != "" && !isSHA256 {
		return Token{}, errors.New("starts with K10, but 64 hex digits and :: do not follow; " + copyWholeToken)
	}

	token := Token{text: secret.New(securePrefix + hash + "::" + credential), caHash: hash}
	if bootstrapForm.MatchString(credential) {
		token.authorization = bearerAuthorization(credential)
		return token, nil
	}
	_, password, _ := strings.Cut(credential, ":")
	if password == "" {
		return Token{}, errors.New("has neither user:password nor a bootstrap token after its ::; " + copyWholeToken)
	}
	token.authorization = basicAuthorization(password)
	return token, nil
}

func bearerAuthorization(bootstrapToken string) secret.Text {
	return secret.New("Bearer " + bootstrapToken)
}

// basicAuthorization logs in as the user "node", as an agent does whichever user its token names.
func basicAuthorization(password string) secret.Text {
	return secret.New("Basic " + base64.StdEncoding.EncodeToString([]byte("node:"+password)))
}

// Reveal returns the token as k3s takes it.
func (t Token) Reveal() string { return t.text.Reveal() }

// String returns a mask.
func (Token) String() string { return secret.Mask }
