package api

import (
	"context"
	"net/netip"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// maxOfferText keeps one worker from making every other's list large.
const maxOfferText = 40

// peers is no sign of life: a worker whose tunnel is dead goes on asking.
func (s *Server) peers(ctx context.Context, who caller, request protocol.PeersRequest) (
	none protocol.PeersReply, _ error) {
	l, err := s.Store.Snapshot().Member(who.key)
	offer := request.Offer
	switch {
	case err != nil:
		return none, err
	case len(offer.Ability) > maxOfferText || len(offer.Network) > maxOfferText:
		return none, fault.Refusal(protocol.BadRequest, "the offer's ability or network is too long", "")
	case !protocol.Callable(offer.Local):
		offer.Local = netip.AddrPort{}
	}
	note := func(l *registry.Lease) { l.Offer = offer }
	if _, err := store.Amend(ctx, s.Store, store.Deferred, l.Key, note); err != nil {
		return none, err
	}
	who.settle()
	ctx, cancel := context.WithTimeout(ctx, protocol.PeersWait)
	defer cancel()
	reply := s.Control.Directory.Since(ctx, l.Address, request.Since)
	if _, err := s.Store.Snapshot().Member(who.key); err != nil { // That may be the news.
		return none, err
	}
	reply.Off = !s.Config.DirectPaths
	return reply, nil
}
