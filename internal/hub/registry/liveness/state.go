// Package liveness counts how long a member has been silent, and decides when it is gone.
package liveness

import (
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// State is what the hub has seen of a member since the hub started. It is never stored. Its times are sums of rounds
// that the hub really watched, so downtime, a clock that jumps, an API that is away and a lost uplink add nothing.
type State struct {
	// Heard says that the member has shown life since the last round.
	Heard bool
	// HeardElsewhere says that another hub hears the member.
	HeardElsewhere bool
	Silent         time.Duration
	Unready        time.Duration
	// QuietRounds counts the rounds since the member was last heard, with or without an uplink.
	QuietRounds int
	// Instance is what the cloud says of the member's instance, while the member is quiet.
	Instance  cloud.InstanceState
	Handshake time.Time

	// received is the peer's counter of bytes.
	received int64
	// unheardHere is how long this hub itself has not heard the member.
	unheardHere time.Duration
	// nearLostHub says that a hub which is out of touch may still hear the member.
	nearLostHub bool
}

// New returns the state of a member that the hub has yet to watch.
func New(lease registry.Lease) State {
	return State{Heard: lease.NodeUID == "", Handshake: lease.Handshake}
}

// HasNewTraffic reports whether the peer's counter shows traffic since it was last observed. The counter starts at 0
// whenever the peer is made anew.
func (s State) HasNewTraffic(received int64) bool {
	return received != 0 && received != s.received
}

// Observe takes the peer's last handshake, and its counter of bytes.
func (s State) Observe(handshake time.Time, received int64) State {
	s.Heard = s.Heard || s.HasNewTraffic(received)
	s.received = received
	if !handshake.IsZero() {
		s.Handshake = handshake.UTC()
	}
	return s
}

// Called notes a request. A request does not keep a Node whose tunnel is dead, since such a Node serves nobody.
func (s State) Called(lease registry.Lease) State {
	if lease.NodeUID == "" || lease.Notice.Final() {
		s.Heard = true
	}
	return s
}

// AfterRound adds a round that was watched for this long, and in which the hub was reached from this far away.
func (s State) AfterRound(lease registry.Lease, watched time.Duration, reach Reachability) State {
	if watched > 0 {
		s.QuietRounds++
	}
	if reach < Distance(lease) || s.nearLostHub {
		watched = 0
	}

	s.Silent += watched
	if s.Heard {
		s.Silent = 0
		s.QuietRounds = 0
		s.Heard = false
	}
	s.Unready += watched
	if lease.State == registry.Ready {
		s.Unready = 0
	}
	return s
}

// AfterStandby is AfterRound for a hub that does not reap. Such a hub asks the cloud nothing, so it must keep no
// silence for the day on which it takes over.
func (s State) AfterStandby(lease registry.Lease, watched time.Duration) State {
	s = s.AfterRound(lease, watched, Unreached).WithInstance(lease, cloud.Unknown)
	s.Silent = 0
	s.Unready = 0
	return s
}

// Missed reports whether the member is worth a question to its cloud. It has then let a whole round pass since the hub
// first called it, which no machine with a tunnel does.
func (s State) Missed() bool { return s.QuietRounds >= 2 }

// WithInstance takes the cloud's latest answer. Silence counts only from the last answer that the instance exists, so
// that one failed question does not let hours of silence count at once.
func (s State) WithInstance(lease registry.Lease, instance cloud.InstanceState) State {
	// An instance runs on after `wgjoin down`, and its node is gone anyway.
	outlivesNode := instance.Exists() && lease.Notice == protocol.Down && doomed(lease)
	if !s.Missed() || outlivesNode {
		s.Instance = cloud.Unknown
		return s
	}
	s.Instance = instance
	if instance.Exists() {
		s.Silent = 0
	}
	return s
}
