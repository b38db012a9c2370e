package progress

import "context"

// Repeats keeps a loop from reporting a lasting state in every round. The zero value is ready to use.
type Repeats struct {
	last string
}

// Tell calls tell with text, unless text is empty or the same as in the previous call.
func (r *Repeats) Tell(text string, tell func(text string)) {
	if text != "" && text != r.last {
		tell(text)
	}
	r.last = text
}

// TellError is Tell for an error, which may be nil. It ignores an error that comes after ctx has ended, since the end
// of ctx is the likely cause.
func (r *Repeats) TellError(ctx context.Context, err error, tell func(text string)) {
	if err == nil || ctx.Err() != nil {
		r.last = ""
		return
	}
	r.Tell(err.Error(), tell)
}
