package cluster

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/secret"
)

// Tokens has those methods of [kube.Tokens] that the hub needs.
type Tokens struct {
	Connect Connect
}

// Get returns nil if there is no token with this ID.
func (t Tokens) Get(ctx context.Context, id string) (*kube.Token, error) {
	return get(t.Connect, func(c *kube.Client) (*kube.Token, error) { return c.Tokens().Get(ctx, id) })
}

// Create returns nil, and no error, if a token with that ID exists already.
func (t Tokens) Create(ctx context.Context, token secret.Text, nodeName string, expires time.Time) (
	*kube.Token, error) {
	return get(t.Connect, func(c *kube.Client) (*kube.Token, error) {
		return c.Tokens().Create(ctx, token, nodeName, expires)
	})
}

// DeleteIfUID deletes the token that has this ID and UID, if there is one. An empty UID matches any.
func (t Tokens) DeleteIfUID(ctx context.Context, id, uid string) error {
	return do(t.Connect, func(c *kube.Client) error { return c.Tokens().DeleteIfUID(ctx, id, uid) })
}
