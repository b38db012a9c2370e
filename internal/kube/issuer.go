package kube

import (
	"context"
	"encoding/json"
	"net/http"
)

// Where an OIDC issuer has its two documents.
const (
	DiscoveryPath = "/.well-known/openid-configuration"
	KeysPath      = "/openid/v1/jwks"
)

// Discovery is an OIDC issuer's discovery document.
type Discovery struct {
	Issuer        string   `json:"issuer"`
	KeysURL       string   `json:"jwks_uri"`
	ResponseTypes []string `json:"response_types_supported"`
	SubjectTypes  []string `json:"subject_types_supported"`
	Algorithms    []string `json:"id_token_signing_alg_values_supported"`
}

// Issuer reads the discovery document and the keys of the issuer that signs service accounts' tokens now.
func (c *Client) Issuer(ctx context.Context) (Discovery, json.RawMessage, error) {
	accept := http.Header{"Accept": {"*/*"}} // The keys have a media type of their own.
	body, err := c.Get(ctx, DiscoveryPath, accept)
	if err != nil {
		return Discovery{}, nil, err
	}
	var discovery Discovery
	if err := json.Unmarshal(body, &discovery); err != nil {
		return Discovery{}, nil, err
	}
	keys, err := c.Get(ctx, KeysPath, accept)
	return discovery, keys, err
}
