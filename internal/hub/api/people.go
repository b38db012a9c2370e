package api

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// The admin commands for people's machines.

// NewPeer is a machine to add. The hub never sees its private key.
type NewPeer struct{ Name, PublicKey string }

// addPeer returns the machine's place as a lease, of which only the link's part is set.
func (s *Server) addPeer(ctx context.Context, p NewPeer) (none protocol.Lease, _ error) {
	pool, err := s.Control.Pool(ctx)
	if err != nil {
		return none, err
	}
	records, err := store.Update(ctx, s.Store, store.Durable, func(r registry.Records) (registry.Records, error) {
		return r.AddPeer(p.Name, p.PublicKey, pool, time.Now())
	})
	if err != nil {
		return none, err
	}
	added, _ := records.Peers.Get(p.Name)
	s.Log.Info("added a peer", "peer", p.Name, "address", added.Address)
	_ = s.Control.Peers.Follow(p.PublicKey) // If the link is down, it gets the peer as it comes up.
	return s.leaseAt(added.Address), nil
}

func (s *Server) removePeer(ctx context.Context, name string) (none struct{}, _ error) {
	p, found := s.Store.Snapshot().Peers.Get(name)
	if found {
		_ = s.Control.Peers.Cut(p.PublicKey) // A link that is down has no peers.
	}
	_, err := store.Update(ctx, s.Store, store.Durable, func(r registry.Records) (registry.Records, error) {
		return r.RemovePeer(name)
	})
	if err == nil {
		s.Log.Info("removed a peer", "peer", name, "address", p.Address)
		_ = s.Control.Peers.Follow(p.PublicKey) // A repair may have put it back in between.
	}
	return none, err
}

func (s *Server) listPeers(context.Context, struct{}) (report.HubPeers, error) {
	list, handshakes := report.HubPeers{}, s.Control.Peers.Handshakes()
	for _, p := range s.Store.Snapshot().Peers.All() {
		list = append(list, report.HubPeer{
			Name: p.Name, Address: p.Address, PublicKey: p.PublicKey, Added: p.Added,
			Handshake: handshakes[p.PublicKey],
		})
	}
	return list, nil
}
