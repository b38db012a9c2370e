package protocol

import (
	"fmt"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// NoticeKind is why a node must be drained. The zero value says that nothing is pending, and lifts an earlier notice.
type NoticeKind string

// A hub takes a kind that it does not know for Stop.
const (
	Terminate NoticeKind = "terminate"
	Down      NoticeKind = "down"
	Stop      NoticeKind = "stop"
	Rebalance NoticeKind = "rebalance"
)

// Final reports whether the node will not come back.
func (k NoticeKind) Final() bool { return k == Terminate || k == Down }

// Notice asks for one pass of a drain. The node repeats it until no pod remains.
type Notice struct {
	Kind NoticeKind `json:"kind,omitempty"`
	// Expired says that by the node's clock the notice has run out, so that disruption budgets no longer hold.
	Expired bool `json:"expired,omitempty"`
	// BootID comes with Down, and is judged as a Goodbye's is.
	BootID string `json:"boot-id,omitempty"`
}

// Goodbye gives a lease back.
type Goodbye struct {
	// BootID is the sender's. The hub refuses while the Node is Ready from another: the sender may be a copy.
	BootID string `json:"boot-id,omitempty"`
}

// Remaining answers a Notice. It counts the pods that the drain has yet to see go.
type Remaining struct {
	// Held counts the pods that could not be evicted, and Failed the held pods that no disruption budget holds.
	// Failure is the error of one such pod.
	Held    int    `json:"held"`
	Failed  int    `json:"failed,omitempty"`
	Failure string `json:"failure,omitempty"`
	// Stopping counts the pods that are shutting down.
	Stopping int `json:"stopping"`
}

func (r Remaining) String() string {
	text := fmt.Sprintf("pods held by a disruption budget: %d; shutting down: %d", r.Held-r.Failed, r.Stopping)
	if r.Failed > 0 {
		text += fmt.Sprintf("; not evicted for another reason: %d (%s)", r.Failed, r.Failure)
	}
	return text
}

// ErrRunsElsewhere refuses to drain or remove a Node for a machine that may be a copy of the one that runs it.
var ErrRunsElsewhere = fault.Refusal(RunsElsewhere, "the Node is Ready from another machine, or an earlier boot", "")
