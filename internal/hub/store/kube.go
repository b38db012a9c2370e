package store

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
)

const (
	probeEvery = 2 * time.Second
	probeLimit = 5 * time.Second
	// reconnectPause is between two attempts to reach the API.
	reconnectPause = 500 * time.Millisecond
)

// API is what a Kube needs of Kubernetes. [kube.Records] is the real one.
type API interface {
	Install(ctx context.Context) error
	CheckQuorum(ctx context.Context) error
	Put(ctx context.Context, name, version string, spec kube.RecordSpec) (string, error)
	Delete(ctx context.Context, name, version string) error
	Clear(ctx context.Context) error
	Follow(ctx context.Context, follower kube.RecordFollower) error
}

// Kube is a Store that several hubs share, in the Kubernetes API. It reads from a copy in a local store, so the last
// records are there before etcd is, and while etcd has no quorum. Every change is saved at once.
type Kube struct {
	mirror
	connect func() (API, error)
	// trouble is why the copy may be out of date, or nil.
	trouble atomic.Pointer[error]

	// The mirror's mu guards the fields below.

	// busy has the names of the objects that this hub is writing.
	busy map[string]bool
	// pendingUses are uses of invites without a limit that the cluster has yet to be told of.
	pendingUses inviteUses
}

// NewKube returns a store that is stale until [Kube.Follow] has read the cluster. Nothing else may change local.
func NewKube(local Store, connect func() (API, error)) *Kube {
	k := &Kube{
		mirror:      mirror{local: local, tables: clusterTables()},
		connect:     connect,
		busy:        map[string]bool{},
		pendingUses: inviteUses{},
	}
	k.trouble.Store(new(errors.New("the hub has yet to read them")))
	return k
}

// Snapshot implements Store.
func (k *Kube) Snapshot() registry.Records { return k.local.Snapshot() }

// Watch implements Store.
func (k *Kube) Watch(revision uint64) <-chan struct{} { return k.local.Watch(revision) }

// Stale implements Store.
func (k *Kube) Stale() error {
	if trouble := k.trouble.Load(); trouble != nil {
		return noQuorum(*trouble)
	}
	return nil
}

// setTrouble takes nil once the copy is current.
func (k *Kube) setTrouble(trouble *error) {
	previous := k.trouble.Swap(trouble)
	if (previous == nil) == (trouble == nil) {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.wakeLocked()
}

func noQuorum(cause error) error {
	failure := fault.Wrap(cause,
		"the hub cannot use the cluster's records, since its k3s is down or etcd has no quorum",
		"more than half of the servers must run and reach each other; see on a hub: wgjoin hub status")
	failure.Code = protocol.NoQuorum
	return failure
}

// Follow implements Store.
func (k *Kube) Follow(ctx context.Context) {
	for {
		err := k.followOnce(ctx)
		k.setTrouble(&err)
		if !retry.Sleep(ctx, reconnectPause) {
			return
		}
	}
}

// followOnce returns only with an error. A watch shows nothing of a lost quorum, so the quorum is probed beside it.
func (k *Kube) followOnce(ctx context.Context) error {
	api, err := k.connect()
	if err != nil {
		return err
	}
	if err := api.Install(ctx); err != nil {
		return err
	}
	if err := k.exportIfFounding(ctx, api); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := api.Follow(ctx, follower{Kube: k}); err != nil {
			return err
		}
		return errors.New("the watch has ended")
	})
	group.Go(func() error {
		for retry.Sleep(ctx, probeEvery) {
			if err := k.probe(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

// probe checks the quorum, and then makes the writes that nobody waits for.
func (k *Kube) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	api, err := k.connect() // k3s may have renewed the certificate.
	if err != nil {
		return err
	}
	if err := api.CheckQuorum(ctx); err != nil {
		return err
	}
	if k.Stale() == nil {
		k.writePendingUses(ctx, api)
		k.deleteLosers(ctx, api)
	}
	return nil
}

// follower ends the trouble once the records are listed.
type follower struct {
	*Kube
}

func (f follower) Listed(all []*kube.HubRecord, version string) error {
	if err := f.mirror.Listed(all, version); err != nil {
		return err
	}
	f.setTrouble(nil)
	return nil
}
