package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/wgjoin/wgjoin/internal/kube"
)

// memory is an API that keeps its objects in memory. `make e2e` runs the same tests on a real one.
type memory struct {
	mu      sync.Mutex
	objects map[string]*kube.HubRecord
	// log has every change. Each one's version is its place there, from 1.
	log  []event
	news chan struct{}
}

type event struct {
	record  *kube.HubRecord
	deleted bool
}

func newMemory() *memory {
	return &memory{objects: map[string]*kube.HubRecord{}, news: make(chan struct{})}
}

func (*memory) Install(context.Context) error     { return nil }
func (*memory) CheckQuorum(context.Context) error { return nil }

func (m *memory) change(name, version string, spec kube.RecordSpec, deleted bool) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.objects[name]
	switch {
	case old == nil && version != "":
		return "", apierrors.NewNotFound(schema.GroupResource{}, name)
	case old != nil && old.ResourceVersion != version:
		return "", apierrors.NewConflict(schema.GroupResource{}, name, errors.New("it has changed"))
	}
	record := &kube.HubRecord{Spec: spec}
	record.Name = name
	record.ResourceVersion = strconv.Itoa(len(m.log) + 1)
	m.objects[name] = record
	if deleted {
		delete(m.objects, name)
	}
	close(m.news)
	m.news = make(chan struct{})
	m.log = append(m.log, event{record: record, deleted: deleted})
	return record.ResourceVersion, nil
}

func (m *memory) Put(_ context.Context, name, version string, spec kube.RecordSpec) (string, error) {
	return m.change(name, version, spec, false)
}

func (m *memory) Delete(_ context.Context, name, version string) error {
	_, err := m.change(name, version, kube.RecordSpec{}, true)
	return err
}

func (m *memory) list() ([]*kube.HubRecord, int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.objects)), len(m.log)
}

func (m *memory) Clear(ctx context.Context) error {
	all, _ := m.list()
	for _, record := range all {
		if err := m.Delete(ctx, record.Name, record.ResourceVersion); err != nil {
			return err
		}
	}
	return nil
}

func (m *memory) Follow(ctx context.Context, follower kube.RecordFollower) error {
	all, seen := m.list()
	if err := follower.Listed(all, strconv.Itoa(seen)); err != nil {
		return err
	}
	for {
		m.mu.Lock()
		events := m.log[seen:]
		news := m.news
		m.mu.Unlock()
		for _, e := range events {
			follower.Changed(e.record, e.deleted)
		}
		select {
		case <-news:
			seen += len(events)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// cable is one hub's way to an API, on which a test makes faults.
type cable struct {
	API
	cut atomic.Bool
	// deaf keeps the watch's events back for as long as it is locked.
	deaf sync.Mutex
	// writes, if it is above zero, counts down to the write at which the cable is cut.
	writes atomic.Int32
}

var errCut = errors.New("etcdserver: no leader")

func (c *cable) connect() (API, error) {
	if c.cut.Load() {
		return nil, errCut
	}
	return c, nil
}

func (c *cable) passes() bool {
	if c.writes.Load() > 0 && c.writes.Add(-1) == 0 {
		c.cut.Store(true)
	}
	return !c.cut.Load()
}

func (c *cable) Put(ctx context.Context, name, version string, spec kube.RecordSpec) (string, error) {
	if !c.passes() {
		return "", errCut
	}
	return c.API.Put(ctx, name, version, spec)
}

func (c *cable) Delete(ctx context.Context, name, version string) error {
	if !c.passes() {
		return errCut
	}
	return c.API.Delete(ctx, name, version)
}

func (c *cable) Follow(ctx context.Context, follower kube.RecordFollower) error {
	return c.API.Follow(ctx, delayed{RecordFollower: follower, cable: c})
}

type delayed struct {
	kube.RecordFollower
	cable *cable
}

func (d delayed) Changed(record *kube.HubRecord, deleted bool) {
	d.cable.deaf.Lock()
	defer d.cable.deaf.Unlock()
	d.RecordFollower.Changed(record, deleted)
}
