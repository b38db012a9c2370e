package api

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// The routes of a worker that holds a lease.

// leaseOf is [registry.Records.Member], but a hub that is behind calls no key unknown: another may have enrolled it.
func (s *Server) leaseOf(who caller) (registry.Lease, error) {
	l, err := s.Store.Snapshot().Member(who.key)
	if errors.Is(err, registry.ErrUnknown) {
		err = cmp.Or(s.Store.Behind(), err)
	}
	return l, err
}

func (s *Server) member(who caller) (registry.Lease, error) {
	l, err := s.leaseOf(who)
	if err == nil {
		s.Control.Called(l)
	}
	return l, err
}

func (s *Server) report(ctx context.Context, who caller, news protocol.Report) (none struct{}, _ error) {
	l, err := s.member(who)
	if errors.Is(err, registry.ErrUnknown) && news.Error != "" && namesMachine(news.Name, news.InstanceID) {
		return none, s.takeReport(ctx, news)
	}
	if err == nil {
		_, err = store.Amend(ctx, s.Store, store.Deferred, l.Key, func(l *registry.Lease) { *l = l.Reported(news) })
	}
	if err == nil && news.Joined {
		s.Control.ConfirmJoin(ctx, l)
	}
	return none, err
}

// takeReport is for a machine that has failed before it had a lease. That counts against no source, or one group's
// typing error would keep all others behind its NAT out.
func (s *Server) takeReport(ctx context.Context, news protocol.Report) error {
	if !s.limits.mayNote(time.Now()) {
		return errSlowDown
	}
	_, err := store.Update(ctx, s.Store, store.Deferred, func(r registry.Records) (registry.Records, error) {
		return r.TakeReport(news, time.Now()), nil
	})
	return err
}

func (s *Server) marks(ctx context.Context, who caller, change protocol.LabelChange) (protocol.LabelReply, error) {
	l, err := s.member(who)
	if err != nil {
		return protocol.LabelReply{}, err
	}
	if err := cmp.Or(k3s.CheckLabelsAndTaints(change.Drop), k3s.CheckLabelsAndTaints(change.Set)); err != nil {
		return protocol.LabelReply{}, fault.Refusal(protocol.BadRequest, err.Error(), "")
	}
	return s.Control.ChangeMarks(ctx, l, change)
}

func (s *Server) notice(ctx context.Context, who caller, notice protocol.Notice) (protocol.Remaining, error) {
	l, err := s.member(who)
	err = cmp.Or(err, l.CheckLeaver(notice.BootID))
	if err != nil {
		return protocol.Remaining{}, err
	}
	return s.Control.Drain(ctx, l, notice)
}

func (s *Server) goodbye(ctx context.Context, who caller, from protocol.Goodbye) (none struct{}, _ error) {
	if err := s.Store.Behind(); err != nil {
		return none, err
	}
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
	if _, err := s.leaseOf(who); err != nil {
		status.Refusal = fault.From(err)
	}
	return status, nil
}
