package leasing

import (
	"context"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/address"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
)

// Link is the hub's WireGuard link.
type Link interface {
	Pool(latest func() registry.Records) (address.Pool, error)
}

// Nodes lists the cluster's Nodes, whose addresses are taken.
type Nodes interface {
	Inventory(ctx context.Context) ([]*kube.Node, error)
}

// Directory knows to which addresses workers may still send directly.
type Directory interface {
	Remembered(now time.Time) map[netip.Addr]string
}

// Pools gathers all that holds an address beside the records.
type Pools struct {
	Store     store.Store
	Link      Link
	Nodes     Nodes
	Directory Directory
}

// Pool returns what can be leased now. It fails if the link or the Nodes cannot be read.
func (p Pools) Pool(ctx context.Context) (address.Pool, error) {
	pool, err := p.Link.Pool(p.Store.Snapshot)
	if err != nil {
		return address.Pool{}, err
	}
	pool.Nodes, err = p.Nodes.Inventory(ctx)
	if err != nil {
		return address.Pool{}, err
	}
	pool.Remembered = p.Directory.Remembered(time.Now())
	return pool, nil
}
