package api

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// maxOfferText keeps one worker from making every other's list large.
const maxOfferText = 40

// maxTermsText has room for the longest name.
const maxTermsText = 512

// peers is no sign of life: a worker whose tunnel is dead goes on asking.
func (s *Server) peers(ctx context.Context, who caller, request protocol.PeersRequest) (
	none protocol.PeersReply, _ error) {
	l, err := s.leaseOf(who)
	offer := request.Offer
	switch {
	case err != nil:
		return none, err
	case len(offer.Ability) > maxOfferText || len(offer.Network) > maxOfferText:
		return none, fault.Refusal(protocol.BadRequest, "the offer's ability or network is too long", "")
	case len(fmt.Sprint(request.LeaseVersion)) > maxTermsText:
		return none, fault.Refusal(protocol.BadRequest, "the terms are too long", "")
	case !protocol.Callable(offer.Local):
		offer.Local = netip.AddrPort{}
	}
	knows, hasAll := s.acquaintance(), request.LeaseVersion.Hubs != "" && s.common().IsCurrent(request.LeaseVersion)
	note := func(l *registry.Lease) {
		l.Offer, l.LeaseVersion = offer, request.LeaseVersion
		if hasAll && knows.Newest.After(l.Knows.Newest) {
			l.Knows = knows // Its lease came from a hub that could not note that.
		}
	}
	_, _ = store.Amend(ctx, s.Store, store.Deferred, l.Key, note) // Else the next request brings it again.
	// A hub that is behind may have the outdated terms itself.
	if s.Store.Behind() == nil && s.mustRenew(request.LeaseVersion) {
		return none, &fault.Error{Code: protocol.Outdated, What: "the hub's address, MTU or keys have changed"}
	}
	who.settle()
	ctx, cancel := context.WithTimeout(ctx, protocol.PeersWait)
	defer cancel()
	defer s.Control.Hubs.AtNewStanding(cancel)()
	reply := s.Control.Directory.Since(ctx, l.Address, request.Since)
	if _, err := s.Store.Snapshot().Member(who.key); err != nil { // That may be the news.
		return none, err
	}
	reply.Off, reply.StaleHubs = !s.Config.DirectPaths, s.Control.Hubs.Behind()
	return reply, nil
}

// mustRenew reports whether a worker with these terms should ask for its lease now. One that lacks only the MTU waits
// for its turn, since it will restart k3s, and each start costs the server two scrypts.
func (s *Server) mustRenew(has protocol.LeaseVersion) bool {
	want := s.common()
	if has == (protocol.LeaseVersion{}) || want.IsCurrent(has) {
		return false
	}
	has.MTU = want.MTU
	return !want.IsCurrent(has) || s.limits.mayRestart(time.Now())
}
