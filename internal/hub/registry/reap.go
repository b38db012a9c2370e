package registry

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// noticeGrace is how long a node that is expected to go may be silent. It is the 25 s keepalive, and two rounds.
const noticeGrace = 35 * time.Second

// Liveness is what the hub has seen of a member since it started, and is never stored. Its times are sums of
// rounds that the hub really watched, so downtime, a clock that jumps, an API that is away and
// a lost uplink add nothing to them.
type Liveness struct {
	// Heard says that the member has shown life since the last round.
	Heard           bool
	Silent, Unready time.Duration
	// Quiet counts the rounds since it was last heard, with or without an uplink.
	Quiet int
	// Instance is its cloud's word on it, while it is quiet.
	Instance  cloud.InstanceState
	Handshake time.Time
	received  int64
	// Elsewhere says that another hub hears it, and sheltered that one which is out of touch may.
	Elsewhere, sheltered bool
	// unheard is how long this hub itself has not heard it.
	unheard time.Duration
}

// NewLiveness returns what is known of a member that the hub has yet to watch.
func NewLiveness(l Lease) Liveness { return Liveness{Heard: l.NodeUID == "", Handshake: l.Handshake} }

// Observe takes the peer's last handshake, and its counter of bytes, which starts at 0 whenever the peer is made anew.
func (v Liveness) Observe(handshake time.Time, received int64) Liveness {
	v.Heard, v.received = v.Heard || v.News(received), received
	if !handshake.IsZero() {
		v.Handshake = handshake.UTC()
	}
	return v
}

// News reports whether the peer's counter shows traffic since it was last observed.
func (v Liveness) News(received int64) bool { return received != 0 && received != v.received }

// Called notes a request. That does not keep a Node whose tunnel is dead, since such a Node serves nobody.
func (v Liveness) Called(l Lease) Liveness {
	v.Heard = v.Heard || l.NodeUID == "" || l.Notice.Final()
	return v
}

// After adds a round that was watched for this long, and in which the hub was reached from this far.
func (v Liveness) After(l Lease, watched time.Duration, reach Reach) Liveness {
	if watched > 0 {
		v.Quiet++
	}
	if reach < l.Distance() || v.sheltered {
		watched = 0
	}
	v.Silent += watched
	if v.Heard {
		v.Silent, v.Quiet, v.Heard = 0, 0, false
	}
	v.Unready += watched
	if l.State == Ready {
		v.Unready = 0
	}
	return v
}

// Missed reports whether the member is worth a question to its cloud. It has then let a whole round pass since the
// hub first called it, which no machine with a tunnel does.
func (v Liveness) Missed() bool { return v.Quiet >= 2 }

// Told takes the cloud's latest word. Silence counts only from the last word that the instance exists, so one
// question that fails does not let hours of it count at once. An instance runs on after a `down`, and is gone anyway.
func (v Liveness) Told(l Lease, state cloud.InstanceState) Liveness {
	v.Instance = state
	if !v.Missed() || state.Exists() && l.doomed() && l.Notice == protocol.Down {
		v.Instance = cloud.Unknown
	} else if state.Exists() {
		v.Silent = 0
	}
	return v
}

// Suspect reports whether the member would be reaped in time, and so should be made to answer if it can.
func (v Liveness) Suspect(l Lease) bool {
	return v.Silent > 0 && v.Unready > 0 && l.Endpoint.IsValid() && (l.Ephemeral || l.NodeUID == "")
}

// AtStake reports whether this round's silence would bring the member's removal nearer.
func (v Liveness) AtStake(l Lease, node *kube.Node) bool {
	failing := l.State != Ready || node != nil && node.ScaledDown
	return !v.Heard && !v.Instance.Exists() && l.State != Leaving &&
		(l.doomed() || failing && (l.Ephemeral || l.NodeUID == ""))
}

// doomed reports whether the member's notice is cause enough to remove it once it is silent. A `down` can be
// cut short, so it ends a permanent member only with its goodbye.
func (l Lease) doomed() bool {
	return l.Notice == protocol.Terminate || l.Notice == protocol.Down && l.Ephemeral
}

// CheckLeaver fails if a machine that asks to leave, from this boot, is not the one that keeps the Node Ready.
// A copy of a disk has the same keys as its original.
func (l Lease) CheckLeaver(bootID string) error {
	if l.State == Ready && (&kube.Node{BootID: l.BootID}).ReportedByAnother(bootID) {
		return protocol.ErrRunsElsewhere
	}
	return nil
}

// Judge returns why a member counts as gone, or "" if it does not. Its node is nil if there is none.
func Judge(l Lease, node *kube.Node, v Liveness, reapAfter time.Duration) (cause Cause, why string) {
	silent, unready := v.Silent.Round(time.Second), l.State != Ready && v.Unready > 0
	switch {
	case v.Heard, v.Instance.Exists():
	case v.Instance == cloud.Terminated:
		return Terminated, "its instance is terminated"
	case l.doomed() && v.Silent >= noticeGrace:
		return AfterNotice, fmt.Sprintf("silent for %s after its notice (%s)", silent, l.Notice)
	case reapAfter == 0:
	case l.NodeUID == "" && v.Silent >= reapAfter:
		why = fmt.Sprintf("never became a Node, and silent for %s", silent)
		if l.Error != "" {
			why += "; its last error: " + l.Error
		}
		return Expired, why
	case !l.Ephemeral || !unready:
	case v.Silent >= reapAfter && v.Unready >= reapAfter:
		return Reaped, fmt.Sprintf("reaped: not Ready, and silent for %s", silent)
	case l.Owns(node) && node.ScaledDown && v.Silent >= noticeGrace:
		return Reaped, "reaped: marked for deletion by the autoscaler, not Ready, and silent for " + silent.String()
	}
	return "", ""
}

// resembles reports whether node could be the one that this lease's machine registered.
func (l Lease) resembles(node *kube.Node) bool {
	return node != nil &&
		(slices.Contains(node.Addresses, l.Address) || l.ProviderID != "" && node.ProviderID == l.ProviderID)
}

// Owns reports whether it is. No other Node is ever drained or deleted. Where somebody has asked for the
// removal, name and address are enough: the Node may have been made again while the hub was not watching.
func (l Lease) Owns(node *kube.Node) bool {
	asked := l.Cause == ByOperator || l.Cause == SaidGoodbye
	return l.resembles(node) &&
		(l.NodeUID == "" || l.NodeUID == node.UID || asked && slices.Contains(node.Addresses, l.Address))
}

// Seen returns the lease once the Node of its name has been seen. A Node that
// replaces its first one counts as its own only if it appears while the machine is alive.
func (l Lease) Seen(node *kube.Node, alive bool, now time.Time) Lease {
	if l.resembles(node) && (l.NodeUID == "" || alive) {
		l.NodeUID = node.UID
	}
	if l.Owns(node) {
		l.K3sVersion = printable(node.Version, 40)
	}
	if l.Owns(node) && node.Ready {
		l.State, l.Joined, l.BootID = Ready, cmp.Or(l.Joined, now.UTC()), printable(node.BootID, 64)
	} else if !l.Joined.IsZero() {
		l.State = NotReady
	}
	return l
}

// TokenSpent reports whether the token has done its job. A Node that was Ready before may only seem
// so while k3s fetches a new certificate, so for such a one it takes the machine's own word: confirmed.
func (l Lease) TokenSpent(confirmed bool) bool {
	return l.State == Ready && (confirmed || l.NodeUID != l.ReadyUID)
}

// SpeaksForInstance reports whether a lease's drain is its instance's. Only a role proves which instance a machine is,
// so any other is believed unless a second lease names the same.
func (r Records) SpeaksForInstance(l Lease) bool {
	for key, other := range r.Leases.All() {
		if l.Role == "" && key != l.Key && path.Base(other.ProviderID) == path.Base(l.ProviderID) {
			return false
		}
	}
	return true
}
