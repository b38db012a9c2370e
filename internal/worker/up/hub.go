package up

import (
	"context"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
)

// proveHub fails unless a hub or a fingerprint that differs from the one which this machine
// has joined with is shown to work. A saved lease would otherwise hide a wrong one for months.
func proveHub(ctx context.Context, s spec.Spec) error {
	old := s.Enrolment
	unchanged := old.IsWith(s.Hubs) && slices.Equal(old.Fingerprints, s.Fingerprints)
	if !s.Enrols() || !old.Granted() || unchanged {
		return nil
	}

	err := askNewHub(ctx, s)
	if err == nil {
		return nil
	}
	failure := fault.From(err)
	const stays = "\nnothing was saved: this machine stays with the hub at "
	failure.Fix = strings.TrimSpace(failure.Fix + stays + protocol.OneOf(old.Named()))
	return failure
}

// askNewHub fails if the hub of the settings does not answer, or could not give this machine a lease.
func askNewHub(ctx context.Context, s spec.Spec) error {
	client := hubclient.New(s.Root).Dial(s.Enrolment.ForSettings(s.Hubs, s.Fingerprints), s.Saved)
	defer client.Close()

	status, err := protocol.StatusRoute.Post(ctx, client, struct{}{})
	if err != nil {
		return err
	}
	isOtherCluster := s.Enrolment.Lease == nil
	hasProof := s.Invite.ID != "" || s.InCloud()
	if isOtherCluster && !hasProof && status.Refusal != nil {
		return status.Refusal
	}
	return nil
}

// leaseHolds reports whether the machine has a lease that no hub disowns. The answer only decides whether an invite is
// saved, so the hub is asked only if there is one.
func leaseHolds(ctx context.Context, s spec.Spec) bool {
	if s.KnownAccess.Lease == nil {
		return false
	}
	if s.Invite.ID == "" {
		return true
	}
	status, err := hubclient.Post(ctx, hubclient.New(s.Root), protocol.StatusRoute, struct{}{})
	return err != nil || status.Refusal == nil || status.Refusal.Code == protocol.NoQuorum
}
