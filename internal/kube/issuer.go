package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/wgjoin/wgjoin/internal/secret"
)

// Where an OIDC issuer has its two documents.
const (
	DiscoveryPath = "/.well-known/openid-configuration"
	KeysPath      = "/openid/v1/jwks"
)

// Discovery is the first of those.
type Discovery struct {
	Issuer        string   `json:"issuer"`
	KeysURL       string   `json:"jwks_uri"`
	ResponseTypes []string `json:"response_types_supported"`
	SubjectTypes  []string `json:"subject_types_supported"`
	Algorithms    []string `json:"id_token_signing_alg_values_supported"`
}

// Issuer reads both documents of the issuer that signs service accounts' tokens now.
func (c *Client) Issuer(ctx context.Context) (discovery Discovery, keys json.RawMessage, _ error) {
	accept := http.Header{"Accept": {"*/*"}} // The keys have a media type of their own.
	body, err := c.Get(ctx, DiscoveryPath, accept)
	if err == nil {
		err = json.Unmarshal(body, &discovery)
	}
	if err == nil {
		keys, err = c.Get(ctx, KeysPath, accept)
	}
	return discovery, keys, err
}

// AccountToken returns a token, good for ten minutes, of a service account in kube-system. It makes that account,
// with no rights in the cluster, if it is missing.
func (c *Client) AccountToken(ctx context.Context, account, audience string) (secret.Text, error) {

	object := corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account}}
	if err := ignore(Write(ctx, c, http.MethodPost, accountsPath, object), http.StatusConflict); err != nil {
		return secret.Text{}, err
	}
	token, _, err := c.requestToken(ctx, account, 10*time.Minute, audience)
	return token, err
}
