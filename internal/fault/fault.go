// Package fault holds errors that are written for an operator: what failed,
// why, and what to do about it. The remedy survives wrapping.
package fault

import (
	"errors"
	"slices"
	"strings"
)

// Kind says whether waiting can help.
type Kind string

const (
	// Passing faults may go away by themselves. Any plain error counts as Passing.
	Passing Kind = ""
	// Final faults stay until somebody acts, so `up` does not wait them out.
	Final Kind = "final"
	// Invalid marks bad usage or config. The command exits with 2.
	Invalid Kind = "invalid"
)

// Error is one failure. Only What is required.
type Error struct {
	Kind Kind   `json:"kind,omitempty"`
	Code Code   `json:"code,omitempty"`
	What string `json:"what"`
	Why  string `json:"why,omitempty"`
	Fix  string `json:"fix,omitempty"`

	cause error
}

// Unwrap returns the error that caused the fault, if there is one.
func (e *Error) Unwrap() error { return e.cause }

// Because returns a copy of the fault with a cause, whose text becomes Why.
func (e *Error) Because(cause error) *Error {
	explained := *e
	explained.Why = cause.Error()
	explained.cause = cause
	return &explained
}

func (e *Error) Error() string {
	text := e.What
	for _, part := range []string{e.Why, e.Fix} {
		if part != "" {
			text += "\n  " + strings.ReplaceAll(part, "\n", "\n  ")
		}
	}
	return text
}

// New returns a fault that may pass.
func New(what, fix string) *Error { return &Error{What: what, Fix: fix} }

// Wrap returns a fault that may pass, with cause as its Why.
func Wrap(cause error, what, fix string) *Error { return New(what, fix).Because(cause) }

// Usage returns an Invalid fault.
func Usage(what, fix string) *Error { return &Error{Kind: Invalid, What: what, Fix: fix} }

// Refusal returns a Final fault. The code may be empty.
func Refusal(code Code, what, fix string) *Error {
	return &Error{Kind: Final, Code: code, What: what, Fix: fix}
}

// Has reports whether err is a fault with one of these codes.
func Has(err error, codes ...Code) bool { return err != nil && slices.Contains(codes, From(err).Code) }

// Lasts reports whether err is a fault that waiting cannot mend.
func Lasts(err error) bool { return err != nil && From(err).Kind != Passing }

// From returns any error as an *Error, with the kind and remedy of the outermost fault that err wraps. Text that
// the wrapping has put in front becomes a part of What.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		flat := *known
		if prefix, found := strings.CutSuffix(err.Error(), known.Error()); found {
			flat.What = prefix + flat.What
		}
		return &flat
	}
	if list, ok := errors.AsType[Problems](err); ok {
		return list.asFault()
	}
	return &Error{What: err.Error(), cause: err}
}

// ErrReported marks an error that has been shown already, and is passed on only for the exit code.
var ErrReported = errors.New("reported")

// Reported marks err with ErrReported.
func Reported(err error) error { return errors.Join(ErrReported, err) }
