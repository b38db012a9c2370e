package agent

import (
	"cmp"
	"errors"

	"github.com/wgjoin/wgjoin/internal/fault"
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
