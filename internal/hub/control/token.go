package control

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/secret"
)

// Token is a bootstrap token, as "id.secret".
type Token struct {
	Text    secret.Text
	Expires time.Time
}

// IssueToken returns a lease's token once the cluster takes it.
func (c *Controller) IssueToken(ctx context.Context, key protocol.Fingerprint) (Token, error) {
	return inTurn(ctx, c.queue, key, func() (Token, error) {
		if _, err := c.store.Snapshot().Member(key); err != nil {
			return Token{}, err
		}
		l, err := store.Amend(ctx, c.store, store.Durable, key, func(l *registry.Lease) { l.TokenLive = true })
		if err != nil {
			return Token{}, err
		}
		token := c.members.change(l, func(m *member) {
			// A young token is given again, so that a request which its node gave up on cannot void the one in use.
			if time.Until(m.token.Expires) < protocol.TokenLife/2 {
				text := l.TokenID + "." + strings.ToLower(rand.Text()[:16])
				m.token = Token{secret.New(text), time.Now().Add(protocol.TokenLife)}
			}
		}).token
		client, err := c.Cluster.Client()
		if err == nil {
			err = client.Tokens().Put(ctx, token.Text, l.Name, token.Expires)
		}
		return token, ClusterDown(err)
	})
}

// ConfirmJoin takes a machine's word that it has joined, and deletes its token if its Node is Ready.
func (c *Controller) ConfirmJoin(ctx context.Context, l registry.Lease) {
	_, _ = inTurn(ctx, c.queue, l.Key, func() (registry.Lease, error) { // If it fails, a round sees to it.
		_, node, err := c.Cluster.Node(ctx, l.Name)
		if err != nil {
			return l, err
		}
		seen, err := c.see(ctx, l, node, true)
		if err == nil && seen.TokenSpent(true) {
			err = c.retireToken(ctx, seen)
		}
		return seen, err
	})
}

func (c *Controller) retireToken(ctx context.Context, ready registry.Lease) error {
	client, err := c.Cluster.Client()
	if err == nil && ready.TokenLive {
		err = client.Tokens().Delete(ctx, ready.TokenID)
	}
	if err != nil {
		return err
	}
	c.members.change(ready, func(m *member) { m.token = Token{} })
	retire := func(l *registry.Lease) { l.ReadyUID, l.TokenLive = ready.NodeUID, false }
	_, err = store.Amend(ctx, c.store, store.Deferred, ready.Key, retire)
	return err
}
