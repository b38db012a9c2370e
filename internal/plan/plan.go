// Package plan keeps deciding apart from doing, so that a dry run prints what a real run applies.
package plan

import (
	"context"
	"fmt"
	"io/fs"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/progress"
)

// Change is one decision. A dry run prints it; a real run applies it and then prints it.
type Change struct {
	What  string
	Apply func(context.Context) error
}

// Apply stops at the first change that fails.
func Apply(ctx context.Context, changes []Change, sink progress.Sink) error {
	for _, c := range changes {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := c.Apply(ctx); err != nil {
			return fmt.Errorf("%s: %w", c.What, err)
		}
		sink.Changed(c.What)
	}
	return nil
}

// Write returns no change for a file that is as it should be.
func Write(path string, data []byte, mode fs.FileMode) []Change {
	if disk.Holds(path, data, mode) {
		return nil
	}
	return Do("write "+path, func(context.Context) error { return disk.Write(path, data, mode) })
}

// Remove returns a change for each of these files that exists.
func Remove(paths ...string) (changes []Change) {
	for _, path := range paths {
		if disk.Exists(path) {
			changes = append(changes, Do("remove "+path, func(context.Context) error { return disk.Remove(path) })...)
		}
	}
	return changes
}

// Do returns a plan of one change.
func Do(what string, apply func(context.Context) error) []Change { return []Change{{what, apply}} }

// Lines returns what each change does.
func Lines(changes []Change) []string {
	lines := make([]string, len(changes))
	for i, change := range changes {
		lines[i] = change.What
	}
	return lines
}
