// Package plan keeps deciding apart from doing, so that a dry run prints what a real run applies.
//
// A command looks at the machine, makes every check, and returns a [Plan]. [Run] does the rest.
package plan

import (
	"context"
	"slices"
)

// Plan is all that a command has decided. The zero Plan does nothing.
type Plan struct {
	Changes []Change
	// Risks are the effects to which the operator must agree first. Each is one or more whole sentences.
	Risks []string
	// Next is what is left for the operator to do. Each item is a paragraph.
	Next []string

	// Finish runs after the last change, and also if there is no change. It waits until the result stands, and returns
	// the next steps that could not be known before. It may be nil.
	Finish func(context.Context) (next []string, err error)
	// Undo runs if a change or Finish has failed, however few of the changes were made. It takes back what it can, and
	// returns the error to report. Its context does not end at a signal. It may be nil.
	Undo func(ctx context.Context, cause error) error
}

// Join returns a plan that makes the changes of all the plans in order, and then finishes each in order. After a
// failure it undoes them all, the last one first.
func Join(plans ...Plan) Plan {
	var joined Plan
	for _, part := range plans {
		joined.Changes = append(joined.Changes, part.Changes...)
		joined.Risks = append(joined.Risks, part.Risks...)
		joined.Next = append(joined.Next, part.Next...)
	}

	joined.Finish = func(ctx context.Context) ([]string, error) {
		var all []string
		for _, part := range plans {
			next, err := part.finish(ctx)
			if err != nil {
				return nil, err
			}
			all = append(all, next...)
		}
		return all, nil
	}
	joined.Undo = func(ctx context.Context, cause error) error {
		for _, part := range slices.Backward(plans) {
			cause = part.undo(ctx, cause)
		}
		return cause
	}
	return joined
}

func (p Plan) finish(ctx context.Context) ([]string, error) {
	if p.Finish == nil {
		return nil, nil
	}
	return p.Finish(ctx)
}

func (p Plan) undo(ctx context.Context, cause error) error {
	if p.Undo == nil {
		return cause
	}
	return p.Undo(ctx, cause)
}
