package hub

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/kube"
)

const secretsPath = "/api/v1/namespaces/kube-system/secrets" //nolint:gosec // It is a path.

func tokenPath(id string) string { return secretsPath + "/bootstrap-token-" + id }

// putToken writes the Secret that `k3s token create` would, over any older one with this ID.
func putToken(ctx context.Context, client *kube.Client, token, nodeName string, expires time.Time) error {
	id, secret, _ := strings.Cut(token, ".")
	body, err := json.Marshal(struct {
		Metadata map[string]string `json:"metadata"`
		Type     string            `json:"type"`
		Data     map[string][]byte `json:"data"`
	}{
		Metadata: map[string]string{"name": "bootstrap-token-" + id},
		Type:     "bootstrap.kubernetes.io/token",
		Data: map[string][]byte{
			"description":                    []byte("made by wgjoin for " + nodeName),
			"token-id":                       []byte(id),
			"token-secret":                   []byte(secret),
			"expiration":                     []byte(expires.UTC().Format(time.RFC3339)),
			"usage-bootstrap-authentication": []byte("true"),
			"auth-extra-groups":              []byte("system:bootstrappers:k3s:default-node-token"),
		},
	})
	if err != nil {
		return err
	}
	if err = client.Write(ctx, http.MethodPost, secretsPath, body); kube.Code(err) == http.StatusConflict {
		return client.Write(ctx, http.MethodPatch, tokenPath(id), body)
	}
	return err
}
