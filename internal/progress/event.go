// Package progress carries the course of a join from where it runs to where
// it is shown: a terminal, or the journal and the serial console.
package progress

import (
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// Step is a stage of the join.
type Step string

// The steps of a join, in order.
const (
	Config   Step = "config"
	Identity Step = "identity"
	// Credentials is the enrolment, which a static join skips.
	Credentials Step = "credentials"
	Tunnel      Step = "tunnel"
	Preflight   Step = "preflight"
	K3s         Step = "k3s"
	Verify      Step = "verify"
	// Notice is not part of a join. It comes when EC2 is about to take the machine away.
	Notice Step = "notice"
)

// Kind is what an event tells.
type Kind string

const (
	// Changed tells of something that was done, or in a dry run would be.
	Changed Kind = "changed"
	// Warning tells of something that does not stop the work.
	Warning Kind = "warning"
	// Waiting carries the fault that would be the verdict if the wait ended now.
	Waiting Kind = "waiting"
	// Bytes is the progress of a download, in Done and Total.
	Bytes Kind = "bytes"
	// StepDone ends a step, and says how long the step took.
	StepDone Kind = "step-done"
	// Succeeded is the verdict on an attempt that has joined.
	Succeeded Kind = "succeeded"
	// Failed is the verdict on an attempt that has not, and carries the fault.
	Failed Kind = "failed"
)

// Event is one thing that has happened. It never holds a secret.
type Event struct {
	Kind  Kind          `json:"kind"`
	Step  Step          `json:"step,omitempty"`
	Text  string        `json:"text,omitempty"`
	Took  time.Duration `json:"took,omitempty"`
	Fault *fault.Error  `json:"fault,omitempty"`
	Done  int64         `json:"done,omitempty"`
	Total int64         `json:"total,omitempty"`
	// Notable marks a change that is shown even in brief output.
	Notable bool `json:"notable,omitempty"`
}
