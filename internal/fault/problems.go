package fault

import (
	"errors"
	"fmt"
	"strings"
)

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
	if err == nil {
		return
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			p.Add(field, source, each)
		}
		return
	}
	*p = append(*p, Problem{Field: field, Source: source, Message: err.Error(), cause: err})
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
	heading := fmt.Sprintf("%d problems in the settings", len(p))
	if len(p) == 1 {
		heading = "1 problem in the settings"
	}

	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.String()
	}
	return &Error{Kind: Invalid, What: heading, Why: strings.Join(lines, "\n")}
}
