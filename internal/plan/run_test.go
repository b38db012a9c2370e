package plan

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/progress"
)

var errBroken = errors.New("broken")

// journal notes the steps of a run in order, and fails the one that is named.
type journal struct {
	steps   []string
	failing string
}

func (j *journal) step(name string) error {
	j.steps = append(j.steps, name)
	if name == j.failing {
		return errBroken
	}
	return nil
}

func (j *journal) plan(name string) Plan {
	return Plan{
		Changes: Do("change "+name, func(context.Context) error { return j.step("change " + name) }),
		Risks:   []string{"Risk " + name + "."},
		Next:    []string{"next " + name},
		Finish: func(context.Context) ([]string, error) {
			return []string{"learned " + name}, j.step("finish " + name)
		},
		Undo: func(_ context.Context, cause error) error {
			j.steps = append(j.steps, "undo "+name)
			return fmt.Errorf("%w; %s is undone", cause, name)
		},
	}
}

func (j *journal) run(t *testing.T, o Options) (Result, error) {
	o.Sink = progress.Discard
	o.Confirm = func(question string, changes []string) error {
		assert.Equal(t, "Risk a.\nRisk b.", question)
		assert.Equal(t, []string{"change a", "change b"}, changes)
		return j.step("ask")
	}
	return Run(t.Context(), o, func(context.Context) (Plan, error) {
		return Join(j.plan("a"), Plan{}, j.plan("b")), j.step("decide")
	})
}

func lockIn(t *testing.T) string { return filepath.Join(t.TempDir(), "run", "edit.lock") }

func TestARunTakesItsStepsInOrderAndLeavesNoLockFileUnlessItChangesSomething(t *testing.T) {
	whole := []string{"decide", "ask", "change a", "change b", "finish a", "finish b"}
	undone := []string{"undo b", "undo a"}
	tests := []struct {
		failing  string
		steps    []string
		err      string
		lockFile bool
	}{
		{failing: "decide", steps: whole[:1], err: "broken"},
		{failing: "ask", steps: whole[:2], err: "broken"},
		{
			failing: "change a", steps: slices.Concat(whole[:3], undone),
			err: "change a: broken; b is undone; a is undone", lockFile: true,
		},
		{
			failing: "finish a", steps: slices.Concat(whole[:5], undone),
			err: "broken; b is undone; a is undone", lockFile: true,
		},
	}
	for _, test := range tests {
		t.Run(test.failing, func(t *testing.T) {
			j := &journal{failing: test.failing}
			path := lockIn(t)
			_, err := j.run(t, Options{LockFile: path})
			require.EqualError(t, err, test.err)
			assert.Equal(t, test.steps, j.steps)
			assert.Equal(t, test.lockFile, disk.Exists(filepath.Dir(path)))
			assert.False(t, disk.Locked(path))
		})
	}

	j := &journal{}
	result, err := j.run(t, Options{LockFile: lockIn(t)})
	require.NoError(t, err)
	assert.Equal(t, whole, j.steps)
	assert.Equal(t, Result{
		Changes: []string{"change a", "change b"},
		Next:    []string{"learned a", "learned b", "next a", "next b"},
	}, result)
}

func TestADryRunOnlyDecides(t *testing.T) {
	j := &journal{}
	path := lockIn(t)
	result, err := j.run(t, Options{DryRun: true, LockFile: path})
	require.NoError(t, err)
	assert.Equal(t, []string{"decide"}, j.steps)
	assert.Equal(t, []string{"change a", "change b"}, result.Changes)
	assert.Equal(t, []string{"next a", "next b"}, result.Next)
	assert.True(t, result.DryRun)
	assert.NoFileExists(t, path)
}

func TestAnEmptyPlanAsksNothingAndHasEmptyLists(t *testing.T) {
	path := lockIn(t)
	result, err := Run(t.Context(), Options{LockFile: path}, func(context.Context) (Plan, error) { return Plan{}, nil })
	require.NoError(t, err)
	assert.Equal(t, Result{Changes: []string{}, Next: []string{}}, result)
	assert.NoFileExists(t, path)
}

func TestNothingIsDecidedWhileAnotherCommandHoldsTheLock(t *testing.T) {
	path := lockIn(t)
	unlock, err := disk.Lock(path)
	require.NoError(t, err)
	defer unlock()

	j := &journal{}
	_, err = j.run(t, Options{LockFile: path})
	require.ErrorIs(t, err, ErrBusy)
	assert.Empty(t, j.steps)
}

func TestAPlanIsDroppedIfTheMachinesFirstCommandHasRunMeanwhile(t *testing.T) {
	o := Options{LockFile: lockIn(t), Sink: progress.Discard}
	j := &journal{}
	_, err := Run(t.Context(), o, func(context.Context) (Plan, error) {
		_, err := (&journal{}).run(t, o)
		return Plan{Changes: j.plan("late").Changes}, err
	})
	require.ErrorIs(t, err, ErrBusy)
	assert.Empty(t, j.steps)
}

func TestTheLockIsHeldForEveryChange(t *testing.T) {
	o := Options{LockFile: lockIn(t), Sink: progress.Discard}
	for _, heldWhileDeciding := range []bool{false, true} {
		_, err := Run(t.Context(), o, func(context.Context) (Plan, error) {
			assert.Equal(t, heldWhileDeciding, disk.Locked(o.LockFile))
			return Plan{Changes: Do("look", func(context.Context) error {
				assert.True(t, disk.Locked(o.LockFile))
				return nil
			})}, nil
		})
		require.NoError(t, err)
	}
}

func TestASignalStopsOnlyTheChangesBeforeThePointOfNoReturn(t *testing.T) {
	for _, signalAt := range []string{"drain", "stop"} {
		ctx, cancel := context.WithCancel(t.Context())
		var made []string
		change := func(name string) []Change {
			return Do(name, func(context.Context) error {
				made = append(made, name)
				if name == signalAt {
					cancel()
				}
				return nil
			})
		}
		changes := slices.Concat(change("drain"), Uninterruptible(change("stop")), change("remove"))
		err := Apply(ctx, changes, progress.Discard)
		cancel()

		if signalAt == "drain" {
			require.ErrorIs(t, err, context.Canceled)
			assert.Equal(t, []string{"drain"}, made)
		} else {
			require.NoError(t, err)
			assert.Equal(t, []string{"drain", "stop", "remove"}, made)
		}
	}
}
