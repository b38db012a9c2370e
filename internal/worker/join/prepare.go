package join

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// Prepare makes every check of an attempt that needs no change to the machine.
func Prepare(ctx context.Context, from sources.Sources, limit time.Duration, sink progress.Sink) (spec.Spec, error) {
	s, err := from.Load(ctx, limit, sink)
	if err != nil {
		return s, err
	}
	// The service can mark a TUN device as its own only after it has made it, so a refusal gets a second look.
	err = checkLink(s)
	if err != nil && state.Running(s.Root) && retry.Sleep(ctx, time.Second) {
		err = checkLink(s)
	}
	return s, err
}

func checkLink(s spec.Spec) error {
	if s.Access.Link == nil {
		return checkEnrolment(s)
	}
	if err := network.Check(s); fault.Lasts(err) {
		return err
	}
	if s.Access.Lease != nil {
		return checkRanges(s)
	}
	return nil
}

// Plan returns what an attempt would change, as far as that is known without asking the hub or the server.
func Plan(ctx context.Context, s spec.Spec, units *host.Systemd, sink progress.Sink) ([]string, error) {
	r, lines := Result{Spec: s}, plan.Lines(setAside(s, units))
	if s.Access.Link == nil {
		lines = append(lines, "make keys, and enrol with the hub at "+protocol.OneOf(s.Hubs),
			"bring "+s.Interface+" up as the hub says")
	} else {
		changes, err := network.Plan(ctx, s, sink)
		lines = append(lines, changes...)
		if err != nil {
			sink.Warn("%v", err)
		}
		r.Path.Status, _ = wireguard.Inspect(s.Interface, netip.Addr{})
		if !r.Path.Foreign { // Plan told any error.
			r.Path.MTU = s.Access.Link.MTU
		}
	}
	assumed := k3s.DefaultNetwork()
	if s.Access.Lease == nil {
		if err := k3s.CheckRanges(assumed, s.Interface, s.Machine.K3sHasRun); fault.Lasts(err) {
			sink.Warn("the join will be refused unless the server has other ranges than k3s's usual ones: %v", err)
		}
	}
	ports, portErr := network.PortChanges(s, sink)
	changes, err := k3sChanges(ctx, r, false, units, sink)
	return append(lines, plan.Lines(append(ports, changes...))...), cmp.Or(portErr, err)
}

// CheckAlone fails if a k3s agent runs that is not k3s-agent.service, as one from a unit that is no longer enabled.
func CheckAlone(ctx context.Context, s spec.Spec, units *host.Systemd) error {
	if !s.StartK3s || !s.Root.Live() || !k3s.Runs(k3s.RoleAgent) {
		return nil
	}
	unit, err := units.State(ctx, systemd.K3sAgent)
	if err == nil && unit.PID == 0 && !unit.Running() && k3s.Runs(k3s.RoleAgent) {
		return fault.Usage("a k3s agent runs here that k3s-agent.service has not started, and two cannot run",
			"stop it (`systemctl status` shows its unit), or leave it to run with start-k3s: false")
	}
	return err
}

// ProveHub fails unless a hub or a fingerprint that differs from the one which this machine
// has joined with is shown to work. A saved lease would otherwise hide a wrong one for months.
func ProveHub(ctx context.Context, s spec.Spec) error {
	old := s.Enrolment
	if !s.Enrols() || !old.Granted() || old.IsWith(s.Hubs) && slices.Equal(old.Fingerprints, s.Fingerprints) {
		return nil
	}
	client := old.At(s.Hubs, s.Fingerprints).Client(s.Saved, "")
	defer client.Close()
	status, err := protocol.StatusRoute.Post(ctx, client, struct{}{})
	if otherHub := old.Lease == nil; err == nil && otherHub && s.Invite.ID == "" && s.Instance.ID == "" &&
		status.Refusal != nil {
		err = status.Refusal
	}
	if err == nil {
		return nil
	}
	failure := fault.From(err)
	const stays = "\nnothing was saved: this machine stays with the hub at "
	failure.Fix = strings.TrimSpace(failure.Fix + stays + protocol.OneOf(old.Named()))
	return failure
}

// Forgotten reports whether the hub answers, and says that it holds no lease for a machine that has one on its disk.
func Forgotten(ctx context.Context, s spec.Spec) bool {
	var status protocol.Status
	if s.Access.Lease != nil {
		_ = state.CallHub(ctx, s.Root, func(ctx context.Context, hub *protocol.Client) (err error) {
			status, err = protocol.StatusRoute.Post(ctx, hub, struct{}{})
			return err
		})
	}
	return status.Refusal != nil && status.Refusal.Code != protocol.NoQuorum
}
