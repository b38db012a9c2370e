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
	// reconnectGap is between two attempts to reach the API.
	reconnectGap = 500 * time.Millisecond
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

// Kube is a Store that several hubs share, in the Kubernetes API. A local store holds the copy from which it reads, so
// the last records are there before etcd is, and while that has no quorum. Every change is saved at once.
type Kube struct {
	mirror
	connect func() (API, error)
	// trouble is why the copy may be out of date, or nil.
	trouble atomic.Pointer[error]

	// These are guarded by mu. busy has the objects that this hub is writing.
	busy map[string]bool
	// uses are those of invites without a limit that the cluster has yet to be told of.
	uses map[protocol.InviteID]int
}

// NewKube returns a store that is behind until [Kube.Run] has read the cluster. Nothing else may change local.
func NewKube(local Store, connect func() (API, error)) *Kube {
	k := &Kube{
		mirror: mirror{local: local, kinds: kinds()}, connect: connect,
		busy: map[string]bool{}, uses: map[protocol.InviteID]int{},
	}
	k.trouble.Store(new(errors.New("the hub has yet to read them")))
	return k
}

// Snapshot implements Store.
func (k *Kube) Snapshot() registry.Records { return k.local.Snapshot().Saved() }

// Watch implements Store.
func (k *Kube) Watch(revision uint64) <-chan struct{} { return k.local.Watch(revision) }

// Behind implements Store.
func (k *Kube) Behind() error {
	if trouble := k.trouble.Load(); trouble != nil {
		return noQuorum(*trouble)
	}
	return nil
}

func noQuorum(cause error) error {
	return &fault.Error{
		Code: protocol.NoQuorum, Why: cause.Error(),
		What: "the hub cannot use the cluster's records, since its k3s is down or etcd has no quorum",
		Fix:  "more than half of the servers must run and reach each other; see on a hub: wgjoin hub status",
	}
}

// Run follows the cluster's records until ctx ends.
func (k *Kube) Run(ctx context.Context) {
	for {
		err := k.follow(ctx)
		k.trouble.Store(&err)
		if !retry.Sleep(ctx, reconnectGap) {
			return
		}
	}
}

// follow returns only with an error. A watch shows nothing of a lost quorum, so it asks beside that.
func (k *Kube) follow(ctx context.Context) error {
	api, err := k.connect()
	if err == nil {
		err = api.Install(ctx)
	}
	if err == nil {
		err = k.export(ctx, api)
	}
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := api.Follow(ctx, follower{k}); err != nil {
			return err
		}
		return errors.New("the watch has ended")
	})
	group.Go(func() (err error) {
		for err == nil && retry.Sleep(ctx, probeEvery) {
			err = k.probe(ctx)
		}
		return err
	})
	return group.Wait()
}

func (k *Kube) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	api, err := k.connect() // k3s may have renewed the certificate.
	if err == nil {
		err = api.CheckQuorum(ctx)
	}
	if err == nil && k.Behind() == nil {
		k.tidy(ctx, api)
	}
	return err
}

// follower ends the trouble once the records are listed.
type follower struct{ *Kube }

func (f follower) Listed(all []*kube.HubRecord, version string) error {
	err := f.mirror.Listed(all, version)
	if err == nil {
		f.trouble.Store(nil)
	}
	return err
}

// export puts a founder's records in place of any that the cluster has. Its own comes last, and so marks them as whole.
func (k *Kube) export(ctx context.Context, api API) error {
	records := k.local.Snapshot()
	self, founding := founder(records)
	if !founding {
		return nil
	}
	if err := api.Clear(ctx); err != nil {
		return err
	}
	records = records.Alone()
	for _, t := range tables(&records) {
		t.unsave()
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(maxWrites)
	for _, kind := range k.kinds {
		for _, is := range kind.changes(registry.Records{}, records) {
			group.Go(func() error {
				_, err := api.Put(groupCtx, is.name, "", is.RecordSpec)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	self.State = ""
	last := objectOf(hubsTable, self.Name, self)
	_, err := api.Put(ctx, last.name, "", last.RecordSpec)
	return err
}
