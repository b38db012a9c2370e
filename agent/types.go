package agent

import (
	"cmp"
	"errors"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// What the functions take.
type (
	// Input has the fields Given (the [Settings] that flags would give), Config (a file to read in place of
	// /etc/wgjoin/config.yaml), InstallExec (INSTALL_K3S_EXEC), Root (a prefix for files) and Stdin.
	Input = settings.Input
	// Settings are by name, as docs/settings.md lists them. Add one with Set(name, source, values...).
	Settings = settings.Layer
	// Stdin has the Reader that a setting may name with "-".
	Stdin = settings.Stdin
	// Sink is a func(Event). It must not be nil, and may be called from several goroutines.
	Sink = progress.Sink
	// Event is news of the work. Its Kind is "changed", "warning", "waiting", "bytes", "step-done",
	// "succeeded" or "failed". It has a Step, and a Text or a Fault. It never holds a secret.
	Event = progress.Event
)

// What they return. The fields are those of the commands' JSON, which docs/commands.md describes.
type (
	// Node is who a machine is in the cluster.
	Node = report.Node
	// Plan is what [Up] would do.
	Plan = report.Plan
	// Health is a worker as it is now.
	Health = report.Status
	// Diagnosis has a Check for each thing that [Doctor] looks at.
	Diagnosis = report.Diagnosis
	// Check has an ID, and a Status of "ok", "warning", "failed" or "skipped".
	Check = report.Check
	// Validation is the verdict on some settings.
	Validation = report.Validation
	// Error says What failed, Why, and the Fix. docs/commands.md lists its Codes.
	Error = fault.Error
	// Problems has a Field, a Source and a Message for each setting that is wrong.
	Problems = fault.Problems
)

// The three kinds of failure.
var (
	// ErrBadSettings means that the settings, or the way of the call, must change. errors.As may find [Problems].
	ErrBadSettings = errors.New("bad settings")
	// ErrRefused means that the hub, the server or this machine stands against it until somebody acts.
	ErrRefused = errors.New("refused")
	// ErrNotYet means that it may work later, with no change.
	ErrNotYet = errors.New("not yet")
)

// classified keeps an error's text and chain, and adds its kind and an *Error to the chain.
type classified struct{ error }

func classify(err error) error {
	if err == nil {
		return nil
	}
	return classified{err}
}

func (c classified) Unwrap() []error {
	failure := fault.From(c.error)
	kinds := map[fault.Kind]error{fault.Invalid: ErrBadSettings, fault.Final: ErrRefused}
	return []error{failure, cmp.Or(kinds[failure.Kind], ErrNotYet), c.error}
}
