package sources

import (
	"errors"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
)

// Unread returns the places in which an Idle error's settings may be hidden.
func Unread(err error) fault.Problems {
	found, _ := errors.AsType[idle](err)
	return found.unread
}

// warnEarly shows the sources' warnings that no join will show, and leaves the others in cfg. Refused settings reach
// no join, though a warning may name the cause. The service sees a --config file only as it is saved.
func (s Sources) warnEarly(cfg *spec.Settings, err error, sink progress.Sink) {
	problems, refused := errors.AsType[fault.Problems](err)
	cfg.SourceWarnings = slices.DeleteFunc(slices.Clone(cfg.SourceWarnings), func(warning string) bool {
		early := refused || s.file != nil && slices.Contains(s.file.Warnings, warning)
		if early && !slices.ContainsFunc(problems, func(p fault.Problem) bool { return p.String() == warning }) {
			sink.Warn("%s", warning)
		}
		return early
	})
}
