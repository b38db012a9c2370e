package join

import (
	"context"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
)

const (
	// refreshLimit bounds a call that a node with a lease can do without.
	refreshLimit = 3 * time.Second
	reportLimit  = 5 * time.Second
)

// enrol returns the saved lease, or else one from the hub.
func enrol(ctx context.Context, s spec.Spec, retrying bool, hub *hubSession, sink progress.Sink) (spec.Access, error) {
	err := checkEnrolment(s)
	if err == nil {
		err = hub.open(s, sink)
	}
	access := s.Access
	need := s.LeaseNeed(retrying, time.Now())
	switch {
	case err != nil:
	case need == spec.MustAsk:
		access, err = hub.ask(ctx, s, protocol.Request{WantsToken: s.NeedsToken(time.Now())}, sink)
	case need == spec.ShouldAsk:
		access, err = hub.refresh(ctx, s, protocol.Request{}, sink)
	}
	if err != nil {
		return access, err
	}
	lease, giver := access.Lease, protocol.OneOf(s.Hubs)
	if !access.Confirmed && !s.Enrolment.IsWith(s.Hubs) {
		old := protocol.OneOf(s.Enrolment.Named())
		sink.Warn("no hub answers at %s, so this machine stays with the one at %s", giver, old)
		giver = old
	}
	if lease.Several() != nil {
		giver = lease.Version().Endpoint
	}
	summary := fmt.Sprintf("%s, leased by the hub at %s", lease.Address.Addr(), giver)
	if !access.Confirmed {
		summary += " earlier"
	}
	s.Access = access
	return access, done(sink, summary, checkRanges(s))
}

// checkEnrolment finds what would fail after a lease, and an invite, had been spent.
func checkEnrolment(s spec.Spec) error {
	switch {
	case s.Access.Lease != nil:
	case s.Instance.ID == "" && s.Invite.ID == "" && !s.Enrolment.Keys.Whole():
		const lack = "is missing, and outside EC2 there is no role to prove; get one with: wgjoin hub invite"
		return fault.Problems{{Field: string(settings.Invite), Message: lack}}
	case host.RunByOthers(s.Root, s.Interface):
		return fault.Usage(s.Interface+" is run by something else, and an enrolled node needs a link of its own",
			"set another wg-interface, or run: systemctl disable --now wg-quick@"+s.Interface)
	}
	return nil
}
