package doctor

import (
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// roundTripLimit is the usual bound for etcd's peers, and a third of that at which its own alert rules fire. With
// k3s's heartbeat of 500 ms the members would stay together over more, but every write waits for a round trip.
const roundTripLimit = 50 * time.Millisecond

// CheckRoundTrip fails if the server of this name is too far from this one for etcd.
func CheckRoundTrip(name string, rtt time.Duration) error {
	if rtt <= roundTripLimit {
		return nil
	}
	return &fault.Error{
		What: fmt.Sprintf("a round trip to the server %s takes %s, and etcd wants at most %s",
			name, rtt.Round(time.Millisecond), roundTripLimit),
		Why: "every write to the cluster waits for it, and k3s supports etcd only within one site",
		Fix: "put all servers in one site; workers may be anywhere",
	}
}
