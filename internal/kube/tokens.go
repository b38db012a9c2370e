package kube

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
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

// Put writes the Secret that `k3s token create` would for a token "id.secret", over any older one with that ID.
func (t Tokens) Put(ctx context.Context, token secret.Text, nodeName string, expires time.Time) error {
	id, password, _ := strings.Cut(token.Reveal(), ".")
	object := applycorev1.Secret(tokenPrefix+id, metav1.NamespaceSystem).
		WithType(corev1.SecretTypeBootstrapToken).
		WithData(map[string][]byte{
			"description":                    []byte("made by wgjoin for " + nodeName),
			"token-id":                       []byte(id),
			"token-secret":                   []byte(password),
			"expiration":                     []byte(expires.UTC().Format(time.RFC3339)),
			"usage-bootstrap-authentication": []byte("true"),
			"auth-extra-groups":              []byte("system:bootstrappers:k3s:default-node-token"),
		})
	_, err := t.secrets.Apply(quiet(ctx), object, forceApply)
	return about("Secret "+tokenPrefix+id, err)
}

// Delete deletes the bootstrap token with this ID, if there is one.
func (t Tokens) Delete(ctx context.Context, id string) error {
	return deleted("Secret "+tokenPrefix+id, t.secrets.Delete(quiet(ctx), tokenPrefix+id, metav1.DeleteOptions{}))
}
