package store

import (
	"context"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wgjoin/wgjoin/internal/kube"
)

const (
	// maxWrites is how many objects of one change are written at once.
	maxWrites = 16
	// writeLimit is for one write, until it has come back through the watch.
	writeLimit = 10 * time.Second
)

// objectWrite creates, replaces or deletes one object.
type objectWrite struct {
	object
	// version is the resource version that the object must still have. It is "" for a creation.
	version string
	deletes bool
}

func deletion(name, version string) objectWrite {
	return objectWrite{object: object{name: name}, version: version, deletes: true}
}

func (k *Kube) writeAll(ctx context.Context, api API, writes []objectWrite) error {
	var group errgroup.Group
	group.SetLimit(maxWrites)
	for _, write := range writes {
		group.Go(func() error { return k.write(ctx, api, write) })
	}
	return group.Wait()
}

// write returns once the local copy has the change. With ErrConflict, the copy has the change that came first.
func (k *Kube) write(ctx context.Context, api API, write objectWrite) error {
	ctx, cancel := context.WithTimeout(ctx, writeLimit)
	defer cancel()
	switch {
	case write.deletes:
		return k.delete(ctx, api, write.name, write.version)
	case write.version == "":
		return k.create(ctx, api, write.object)
	default:
		return k.replace(ctx, api, write.object, write.version)
	}
}

func (k *Kube) delete(ctx context.Context, api API, name, version string) error {
	if err := api.Delete(ctx, name, version); err != nil {
		return k.failed(ctx, name, version, err)
	}
	return k.awaitChangeOf(ctx, name, version)
}

func (k *Kube) replace(ctx context.Context, api API, o object, version string) error {
	written, err := api.Put(ctx, o.name, version, o.RecordSpec)
	if err != nil {
		return k.failed(ctx, o.name, version, err)
	}
	return k.awaitVersion(ctx, written)
}

// failed turns the refusal of an outdated version into ErrConflict, once the change that came first has arrived.
func (k *Kube) failed(ctx context.Context, name, version string, err error) error {
	if code := kube.Code(err); code != http.StatusConflict && code != http.StatusNotFound {
		return err
	}
	if err := k.awaitChangeOf(ctx, name, version); err != nil {
		return err
	}
	return ErrConflict
}

func (k *Kube) create(ctx context.Context, api API, o object) error {
	written, err := api.Put(ctx, o.name, "", o.RecordSpec)
	if kube.Code(err) == http.StatusConflict { // The other object may be gone again, so it is not waited for.
		return ErrConflict
	}
	if err != nil {
		return err
	}
	if err := k.awaitVersion(ctx, written); err != nil {
		return err
	}
	if !namesAddress(o.name) {
		return nil
	}

	// Every older object has arrived by now, so a holder that has no rival here has none anywhere.
	current, loses := k.object(o.name)
	if current.Born != versionNumber(written) { // Another hub has deleted it as a loser already.
		return ErrConflict
	}
	if loses {
		_ = k.delete(ctx, api, o.name, current.version) // Another hub may be first, and deleteLosers tries again.
		return ErrConflict
	}
	return nil
}

// deleteLosers deletes the losers that their own hubs have left behind. The next call makes up for any failure.
func (k *Kube) deleteLosers(ctx context.Context, api API) {
	var writes []objectWrite
	k.mu.Lock()
	for _, name := range k.losers {
		writes = append(writes, deletion(name, k.objects[name].version))
	}
	k.mu.Unlock()
	_ = k.writeAll(ctx, api, writes)
}
