// Package fault holds errors that are written for an operator: what failed,
// why, and what to do about it. The remedy survives wrapping.
package fault

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Kind says whether waiting can help.
type Kind string

const (
	// Passing faults may go away by themselves. It is the kind of any plain error.
	Passing Kind = ""
	// Final faults stay until somebody acts, so `up` does not wait them out.
	Final Kind = "final"
	// Invalid marks bad usage or config. The command exits with 2.
	Invalid Kind = "invalid"
)

// Code names a failure that a program acts on. A code, once released, keeps its meaning.
type Code string

// The codes that are not the hub's.
const (
	// NoIMDS is any failure to read instance metadata.
	NoIMDS Code = "no-imds"
	// UntrustedServer is a k3s server whose CA or certificate does not hold.
	UntrustedServer Code = "untrusted-server"
	// TokenRejected is a k3s server's 401.
	TokenRejected Code = "token-rejected"

	// The rest tell that `status`, `doctor` and a join have found the same fault.
	Standby         Code = "standby"
	NoHub           Code = "no-hub"
	WrongHub        Code = "wrong-hub"
	Overlap         Code = "overlap"
	UnfitNetwork    Code = "unfit-network"
	LinkDown        Code = "link-down"
	ForeignLink     Code = "foreign-link"
	NoHandshake     Code = "no-handshake"
	NarrowPath      Code = "narrow-path"
	NoServer        Code = "no-server"
	VersionSkew     Code = "version-skew"
	WrongPassword   Code = "wrong-node-password"
	WrongProviderID Code = "wrong-provider-id"
	NodeNotReady    Code = "node-not-ready"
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

// Because returns a copy of the fault that cause explains. The cause's text becomes Why.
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

// Wrap returns a fault that may pass, and that cause explains.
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

// From returns any error as an *Error, keeping the kind and remedy of one that it wraps.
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

// Problem is one thing that is wrong with a setting.
type Problem struct {
	Field   string `json:"field"`
	Source  string `json:"source,omitempty"`
	Message string `json:"message"`

	cause error
}

// Caused reports whether a problem was added for an error that is target.
func Caused(p Problem, target error) bool { return errors.Is(p.cause, target) }

func (p Problem) String() string {
	if p.Source == "" {
		return p.Field + ": " + p.Message
	}
	return fmt.Sprintf("%s (%s): %s", p.Field, p.Source, p.Message)
}

// Problems collects everything that is wrong with a config, so that it can be reported at once.
type Problems []Problem

// Add records a problem for err, or one for each error that err joins. A nil err adds nothing.
func (p *Problems) Add(field, source string, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			p.Add(field, source, each)
		}
	} else if err != nil {
		*p = append(*p, Problem{Field: field, Source: source, Message: err.Error(), cause: err})
	}
}

// Err returns the problems as an error, or nil if there are none.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return p
}

func (p Problems) Error() string { return p.asFault().Error() }

func (p Problems) asFault() *Error {
	heading, lines := fmt.Sprintf("%d problems in the settings", len(p)), make([]string, len(p))
	if len(p) == 1 {
		heading = "1 problem in the settings"
	}
	for i, problem := range p {
		lines[i] = problem.String()
	}
	return &Error{Kind: Invalid, What: heading, Why: strings.Join(lines, "\n")}
}
