package registry

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/kube"
)

// noticeGrace is how long a node that is expected to go may be silent. It is the 25 s keepalive, and two rounds.
const noticeGrace = 35 * time.Second

// Liveness is what the hub has seen of a member since it started, and is never stored. Its times are sums of
// rounds that the hub really watched, so downtime, a clock that jumps and an API that is away add nothing to them.
type Liveness struct {
	// Heard says that the member has shown life since the last round.
	Heard           bool
	Silent, Unready time.Duration
	Handshake       time.Time
	received        int64
}

// NewLiveness returns what is known of a member that the hub has yet to watch.
func NewLiveness(l Lease) Liveness { return Liveness{Heard: l.NodeUID == "", Handshake: l.Handshake} }

// Observe takes the peer's last handshake, and its counter of bytes, which starts at 0 whenever the peer is made anew.
func (v Liveness) Observe(handshake time.Time, received int64) Liveness {
	v.Heard, v.received = v.Heard || received != 0 && received != v.received, received
	if !handshake.IsZero() {
		v.Handshake = handshake.UTC()
	}
	return v
}

// Called notes a request. That does not keep a Node whose tunnel is dead, since such a Node serves nobody.
func (v Liveness) Called(l Lease) Liveness {
	v.Heard = v.Heard || l.NodeUID == "" || l.Notice.Final()
	return v
}

// After adds a round that was watched for this long.
func (v Liveness) After(l Lease, watched time.Duration) Liveness {
	if v.Silent += watched; v.Heard {
		v.Silent, v.Heard = 0, false
	}
	if v.Unready += watched; l.State == Ready {
		v.Unready = 0
	}
	return v
}

// Suspect reports whether the member would be reaped in time, and so should be made to answer if it can.
func (v Liveness) Suspect(l Lease) bool {
	return v.Silent > 0 && v.Unready > 0 && l.Endpoint.IsValid() && (l.Ephemeral || l.NodeUID == "")
}

// Judge returns why a member counts as gone, or "" if it does not. Its node is nil if there is none.
func Judge(l Lease, node *kube.Node, v Liveness, reapAfter time.Duration) (cause Cause, why string) {
	silent, unready := v.Silent.Round(time.Second), l.State != Ready && v.Unready > 0
	switch {
	case v.Heard:
	case l.Notice.Final() && v.Silent >= noticeGrace:
		return AfterNotice, fmt.Sprintf("silent for %s after its notice (%s)", silent, l.Notice)
	case reapAfter == 0:
	case l.NodeUID == "" && v.Silent >= reapAfter:
		if why = fmt.Sprintf("never became a Node, and silent for %s", silent); l.Error != "" {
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

// Owns reports whether it is. No other Node is ever drained or deleted.
func (l Lease) Owns(node *kube.Node) bool {
	return l.resembles(node) && (l.NodeUID == "" || l.NodeUID == node.UID)
}

// Seen returns the lease once the Node of its name has been seen. A Node that
// replaces its first one counts as its own only if it appears while the machine is alive.
func (l Lease) Seen(node *kube.Node, alive bool, now time.Time) Lease {
	if l.resembles(node) && (l.NodeUID == "" || alive) {
		l.NodeUID = node.UID
	}
	if l.Owns(node) && node.Ready {
		l.State, l.Joined = Ready, cmp.Or(l.Joined, now.UTC())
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
