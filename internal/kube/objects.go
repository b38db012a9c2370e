package kube

import (
	"context"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/wgjoin/wgjoin/internal/secret"
)

const secretsPath = "/api/v1/namespaces/kube-system/secrets" //nolint:gosec // It is a path.

// PutToken writes the Secret that `k3s token create` would for a token "id.secret", over any older one with that ID.
func (c *Client) PutToken(ctx context.Context, token secret.Text, nodeName string, expires time.Time) error {
	id, password, _ := strings.Cut(token.Reveal(), ".")
	object := corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bootstrap-token-" + id},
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
	if err := Write(ctx, c, http.MethodPost, secretsPath, object); Code(err) != http.StatusConflict {
		return err
	}
	return Write(ctx, c, http.MethodPatch, secretsPath+"/"+object.Name, object)
}

// DeleteToken deletes the bootstrap token with this ID, if there is one.
func (c *Client) DeleteToken(ctx context.Context, id string) error {
	return c.DeleteSecret(ctx, "bootstrap-token-"+id)
}

// DeleteSecret deletes one in kube-system, if it is there.
func (c *Client) DeleteSecret(ctx context.Context, name string) error {
	return c.Delete(ctx, secretsPath+"/"+name, "")
}

// DeletePassword deletes the Secret in which k3s keeps a node's password, if there is one.
func (c *Client) DeletePassword(ctx context.Context, nodeName string) error {
	return c.DeleteSecret(ctx, nodeName+".node-password.k3s")
}

// Record shows in `kubectl get events` what happened to a Node. Recording the same id twice makes one Event.
func (c *Client) Record(ctx context.Context, id string, node Node, reason, message string) error {
	now, uid := metav1.Now(), types.UID(node.UID)
	event := corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: id}, Source: corev1.EventSource{Component: "wgjoin-hub"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: uid},
		Type:           corev1.EventTypeNormal, Reason: reason, Message: message, Count: 1,
		FirstTimestamp: now, LastTimestamp: now,
	}
	return ignore(Write(ctx, c, http.MethodPost, "/api/v1/namespaces/default/events", event), http.StatusConflict)
}
