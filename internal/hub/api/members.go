package api

import (
	"cmp"
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// The routes of a worker that holds a lease.

func (s *Server) member(who caller) (registry.Lease, error) {
	l, err := s.Store.Snapshot().Member(who.key)
	if err == nil {
		s.Control.Called(l)
	}
	return l, err
}

func (s *Server) report(ctx context.Context, who caller, news protocol.Report) (none struct{}, _ error) {
	l, err := s.member(who)
	if err == nil {
		_, err = store.Amend(ctx, s.Store, store.Deferred, l.Key, func(l *registry.Lease) { *l = l.Reported(news) })
	}
	if err == nil && news.Joined {
		s.Control.ConfirmJoin(ctx, l)
	}
	return none, err
}

func (s *Server) notice(ctx context.Context, who caller, notice protocol.Notice) (protocol.Remaining, error) {
	l, err := s.member(who)
	if err = cmp.Or(err, l.CheckLeaver(notice.BootID)); err != nil {
		return protocol.Remaining{}, err
	}
	return s.Control.Drain(ctx, l, notice)
}

func (s *Server) goodbye(ctx context.Context, who caller, from protocol.Goodbye) (none struct{}, _ error) {
	var l registry.Lease
	_, err := store.Update(ctx, s.Store, store.Durable, func(r registry.Records) (_ registry.Records, err error) {
		l, err = r.Member(who.key)
		return r.StartRemoval(who.key, registry.SaidGoodbye, "left with wgjoin down", false),
			cmp.Or(err, l.CheckLeaver(from.BootID))
	})
	if err == nil {
		s.Control.Remove(ctx, l) // If that fails, the rounds try again.
	}
	return none, err
}

func (s *Server) status(_ context.Context, who caller, _ struct{}) (protocol.Status, error) {
	status := protocol.Status{Time: time.Now().UTC()}
	if _, err := s.Store.Snapshot().Member(who.key); err != nil {
		status.Refusal = fault.From(err)
	}
	return status, nil
}
