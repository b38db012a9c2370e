package join

import (
	"context"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// openSession saves the machine's keys, or makes them.
func openSession(s spec.Spec, hubs *hubclient.Client, sink progress.Sink) (*hubclient.Session, error) {
	if err := checkEnrolment(s); err != nil {
		return nil, err
	}
	agent := s.KnownAgent()
	if !s.Enrolment.Keys.Whole() { // node.json is what binds the new keys to this instance.
		if err := saveNode(s.Root, agent, func(*state.Node) {}); err != nil {
			return nil, err
		}
	}

	return hubs.Open(hubclient.Applicant{
		Hubs:         s.Hubs,
		Fingerprints: s.Fingerprints,
		Saved:        s.Enrolment,
		Node:         agent.Remember(s.Saved),
		Taints:       k3s.LabelsAndTaintsOf(agent.Flags).Taints,
		MTU:          s.MTU,
		Invite:       s.Invite,
		Cloud:        sources.Provider(s.Settings),
		Instance:     s.Instance,
		Certificate:  s.Machine.Certificate,
	}, sink)
}

// checkEnrolment finds what would fail after a lease, and an invite, had been spent.
func checkEnrolment(s spec.Spec) error {
	if s.KnownAccess.Lease != nil {
		return nil
	}
	if !s.InCloud() && s.Invite.ID == "" && !s.Enrolment.Keys.Whole() {
		const lack = "is missing, and outside EC2 there is no role to prove; get one with: wgjoin hub invite"
		return fault.Problems{{Field: string(settings.Invite), Message: lack}}
	}
	if host.RunByOthers(s.Root, s.Interface) {
		return fault.Usage(s.Interface+" is run by something else, and an enrolled node needs a link of its own",
			"set another wg-interface, or run: systemctl disable --now wg-quick@"+s.Interface)
	}
	return nil
}

// enrol returns the saved lease's access, or else one from the hub. With an error, it is the last that is known.
func enrol(ctx context.Context, s spec.Spec, session *hubclient.Session, retrying bool, sink progress.Sink) (
	spec.Access, error) {
	access, err := obtainAccess(ctx, s, session, retrying, sink)
	if err != nil {
		return s.KnownAccess, err
	}
	if !access.Confirmed && !s.Enrolment.IsWith(s.Hubs) {
		sink.Warn("no hub answers at %s, so this machine stays with the one at %s",
			protocol.OneOf(s.Hubs), protocol.OneOf(s.Enrolment.Named()))
	}
	if err := checkRanges(s, access.Network); err != nil {
		return access, err
	}

	summary := fmt.Sprintf("%s, leased by the hub at %s", access.Link.Address(), access.Lease.Version().Endpoint)
	if !access.Confirmed {
		summary += " earlier"
	}
	done(sink, summary)
	return access, nil
}

func obtainAccess(ctx context.Context, s spec.Spec, session *hubclient.Session, retrying bool, sink progress.Sink) (
	spec.Access, error) {
	now := time.Now()
	switch s.LeaseNeed(retrying, now) {
	case spec.MustAsk:
		return session.Ask(ctx, s.NeedsToken(now), sink)
	case spec.ShouldAsk:
		return session.Refresh(ctx, s.KnownAccess, false, sink)
	default:
		return s.KnownAccess, nil
	}
}

// checkRanges fails if a range of the cluster overlaps one of this machine's networks.
func checkRanges(s spec.Spec, cluster kube.PodNetwork) error {
	return k3s.CheckRanges(cluster, s.Interface, s.Machine.K3sHasRun)
}
