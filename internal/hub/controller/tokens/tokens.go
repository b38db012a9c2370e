// Package tokens gives each lease a bootstrap token for as long as its node needs one.
//
// A token's secret is only in its Secret in the cluster, which is created once and never overwritten. So all hubs give
// a node the same token, and a request that the node has given up on cannot void the token in use. Only a token
// that is past half of its life is replaced.
package tokens

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/controller"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/secret"
)

const (
	secretLength = 16
	// maxAttempts bounds the races with other hubs that one request can lose.
	maxAttempts = 5
)

// API is the cluster's bootstrap tokens.
type API interface {
	// Get returns nil if there is no token with this ID.
	Get(ctx context.Context, id string) (*kube.Token, error)
	// Create returns nil if a token with that ID exists already.
	Create(ctx context.Context, token secret.Text, nodeName string, expires time.Time) (*kube.Token, error)
	// DeleteIfUID takes an empty UID for any.
	DeleteIfUID(ctx context.Context, id, uid string) error
}

// NodeStatus brings a lease up to date with its Node.
type NodeStatus interface {
	RefreshCaller(ctx context.Context, lease registry.Lease) (registry.Lease, *kube.Node, error)
}

// Controller is safe for concurrent use.
type Controller struct {
	Store  store.Store
	API    API
	Status NodeStatus
	Leader controller.Leader
	Log    *slog.Logger

	mu sync.Mutex
	// issued has the tokens that this hub has given out and not deleted, by their IDs. Another hub's deletion may have
	// come just before the creation, so this hub deletes each itself once the records no longer want it.
	issued map[string]issuedToken
}

type issuedToken struct {
	id string
	// uid is the Secret's. It is empty if the creation has failed in a way that leaves open whether the Secret exists.
	uid   string
	lease protocol.Fingerprint
}

func (t issuedToken) wanted(leases registry.Leases) bool {
	lease, found := leases.Get(t.lease)
	return found && lease.TokenID == t.id && lease.TokenLive && lease.State != registry.Leaving
}

// Issue returns a lease's token once the cluster takes it.
func (c *Controller) Issue(ctx context.Context, key protocol.Fingerprint) (kube.Token, error) {
	lease, err := c.Store.Snapshot().ActiveLease(key)
	if err != nil {
		return kube.Token{}, err
	}
	_, err = store.Amend(ctx, c.Store, store.Durable, key, func(l *registry.Lease) { l.TokenLive = true })
	if err != nil {
		return kube.Token{}, err
	}

	token, err := c.ensure(ctx, lease)
	issued := issuedToken{id: lease.TokenID, uid: token.UID, lease: key}
	c.remember(issued)
	if err != nil {
		return kube.Token{}, err
	}
	if _, err := c.Store.Snapshot().ActiveLease(key); err != nil { // The lease has ended meanwhile.
		_ = c.withdraw(ctx, issued) // The next pass tries again.
		return kube.Token{}, err
	}
	return token, nil
}

// ensure returns the token that the cluster has for a lease, unless half of its life is over. Otherwise it makes one.
func (c *Controller) ensure(ctx context.Context, lease registry.Lease) (kube.Token, error) {
	for range maxAttempts {
		text := secret.New(lease.TokenID + "." + strings.ToLower(rand.Text()[:secretLength]))
		created, err := c.API.Create(ctx, text, lease.Name, time.Now().Add(protocol.TokenLife))
		if err != nil {
			return kube.Token{}, err
		}
		if created != nil {
			return *created, nil
		}

		existing, err := c.API.Get(ctx, lease.TokenID)
		if err != nil {
			return kube.Token{}, err
		}
		if existing == nil {
			continue
		}
		if time.Until(existing.Expires) >= protocol.TokenLife/2 {
			return *existing, nil
		}
		if err := c.API.DeleteIfUID(ctx, lease.TokenID, existing.UID); err != nil {
			return kube.Token{}, err
		}
	}
	return kube.Token{}, &fault.Error{Code: protocol.Unavailable, What: "the node's token keeps changing"}
}

// ConfirmJoin handles a machine's report that it has joined, and deletes its token if its Node is Ready.
func (c *Controller) ConfirmJoin(ctx context.Context, lease registry.Lease) error {
	lease, _, err := c.Status.RefreshCaller(ctx, lease)
	if err != nil || lease.State != registry.Ready {
		return err
	}
	return c.retire(ctx, []registry.Lease{lease})
}

// Revoke deletes a lease's token, if it has one.
func (c *Controller) Revoke(ctx context.Context, lease registry.Lease) error {
	c.mu.Lock()
	delete(c.issued, lease.TokenID) // A token that is remembered from here on may be newer than the deletion.
	c.mu.Unlock()
	return c.API.DeleteIfUID(ctx, lease.TokenID, "")
}

// Run deletes the tokens that have done their job, until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	controller.Loop{
		Pass:    c.pass,
		Wake:    func() <-chan struct{} { return store.Changed(c.Store) },
		Warning: "cannot delete bootstrap tokens",
		Log:     c.Log,
	}.Run(ctx)
}

func (c *Controller) pass(ctx context.Context) error {
	withdrawErrs := controller.ForEach(c.unwanted(), func(token issuedToken) error { return c.withdraw(ctx, token) })
	var retireErr error
	if c.Leader.Leads() {
		retireErr = c.retire(ctx, newlyReady(c.Store.Snapshot().Leases))
	}
	return errors.Join(controller.FirstError(withdrawErrs), retireErr)
}

// newlyReady returns the leases whose Nodes are Ready for the first time. A Node that was Ready before may only seem so
// while k3s fetches a new certificate, so its token goes only with [Controller.ConfirmJoin].
func newlyReady(leases registry.Leases) []registry.Lease {
	var ready []registry.Lease
	for _, lease := range leases.All() {
		if lease.State == registry.Ready && lease.NodeUID != lease.ReadyUID {
			ready = append(ready, lease)
		}
	}
	return ready
}

// retire deletes the tokens of leases whose Nodes are Ready, and then records that.
func (c *Controller) retire(ctx context.Context, ready []registry.Lease) error {
	errs := controller.ForEach(ready, func(lease registry.Lease) error {
		if !lease.TokenLive {
			return nil
		}
		return c.Revoke(ctx, lease)
	})
	changes := map[protocol.Fingerprint]store.Amendment{}
	for i, lease := range ready {
		if errs[i] != nil {
			continue
		}
		changes[lease.Key] = func(l *registry.Lease) {
			l.ReadyUID = lease.NodeUID
			l.TokenLive = false
		}
	}
	return errors.Join(controller.FirstError(errs), store.AmendAll(ctx, c.Store, changes))
}

func (c *Controller) remember(token issuedToken) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.issued == nil {
		c.issued = map[string]issuedToken{}
	}
	c.issued[token.id] = token
}

func (c *Controller) unwanted() []issuedToken {
	c.mu.Lock()
	issued := maps.Clone(c.issued)
	c.mu.Unlock()

	leases := c.Store.Snapshot().Leases // The records are read last, so that they are as new as every token.
	var unwanted []issuedToken
	for _, token := range issued {
		if !token.wanted(leases) {
			unwanted = append(unwanted, token)
		}
	}
	return unwanted
}

// withdraw deletes a token that this hub has issued, and no later one of the same lease.
func (c *Controller) withdraw(ctx context.Context, token issuedToken) error {
	if err := c.API.DeleteIfUID(ctx, token.id, token.uid); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.issued[token.id] == token {
		delete(c.issued, token.id)
	}
	return nil
}
