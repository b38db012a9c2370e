package kube

import (
	"context"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/wgjoin/wgjoin/internal/secret"
)

const tokenPrefix = "bootstrap-token-"

// Tokens are the bootstrap tokens with which k3s agents join.
type Tokens struct {
	secrets typedcorev1.SecretInterface
}

// Tokens returns the part of the API for bootstrap tokens.
func (c *Client) Tokens() Tokens {
	return Tokens{secrets: c.clientset.CoreV1().Secrets(metav1.NamespaceSystem)}
}

// Token is a bootstrap token that the cluster has.
type Token struct {
	// Text has the form "id.secret".
	Text secret.Text
	// Expires is zero if the Secret's expiration cannot be read.
	Expires time.Time
	// UID is the Secret's.
	UID string
}

// Get returns nil if there is no token with this ID.
func (t Tokens) Get(ctx context.Context, id string) (*Token, error) {
	object, err := t.secrets.Get(quiet(ctx), tokenPrefix+id, metav1.GetOptions{})
	if err != nil {
		return nil, about("Secret "+tokenPrefix+id, ignore(err, http.StatusNotFound))
	}
	return tokenIn(object), nil
}

// Create makes the Secret that `k3s token create` would for a token "id.secret". It returns nil, and no error, if a
// token with that ID exists already.
func (t Tokens) Create(ctx context.Context, token secret.Text, nodeName string, expires time.Time) (*Token, error) {
	object := tokenSecret(token, nodeName, expires)
	created, err := t.secrets.Create(quiet(ctx), object, metav1.CreateOptions{})
	if err != nil {
		return nil, about("Secret "+object.Name, ignore(err, http.StatusConflict))
	}
	return tokenIn(created), nil
}

// Delete deletes the bootstrap token with this ID, if there is one.
func (t Tokens) Delete(ctx context.Context, id string) error { return t.DeleteIfUID(ctx, id, "") }

// DeleteIfUID is Delete for one [Token]. A token that is gone, or has been replaced by another, is no error.
func (t Tokens) DeleteIfUID(ctx context.Context, id, uid string) error {
	return deleted("Secret "+tokenPrefix+id, t.secrets.Delete(quiet(ctx), tokenPrefix+id, ifUID(uid)))
}

func tokenSecret(token secret.Text, nodeName string, expires time.Time) *corev1.Secret {
	id, password, _ := strings.Cut(token.Reveal(), ".")
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: tokenPrefix + id},
		Type:       corev1.SecretTypeBootstrapToken,
		Data: map[string][]byte{
			"description":                    []byte("made by wgjoin for " + nodeName),
			"token-id":                       []byte(id),
			"token-secret":                   []byte(password),
			"expiration":                     []byte(expires.UTC().Format(time.RFC3339)),
			"usage-bootstrap-authentication": []byte("true"),
			"auth-extra-groups":              []byte("system:bootstrappers:k3s:default-node-token"),
		},
	}
}

func tokenIn(object *corev1.Secret) *Token {
	expires, _ := time.Parse(time.RFC3339, string(object.Data["expiration"]))
	return &Token{
		Text:    secret.New(string(object.Data["token-id"]) + "." + string(object.Data["token-secret"])),
		Expires: expires,
		UID:     string(object.UID),
	}
}
