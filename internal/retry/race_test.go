package retry

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type candidate struct {
	name  string
	takes time.Duration
	fails bool
	// stubborn says that the try goes on after its context has ended.
	stubborn bool
}

func (c candidate) try(ctx context.Context) (string, error) {
	if c.stubborn {
		ctx = context.WithoutCancel(ctx)
	}
	if !Sleep(ctx, c.takes) || c.fails {
		return "", errors.New(c.name + " has failed")
	}
	return c.name, nil
}

func TestARaceGivesTheFirstResultAndStartsNoMoreThanItNeeds(t *testing.T) {
	const quick = 10 * time.Millisecond
	tests := map[string]struct {
		candidates       []candidate
		want, wantErr    string
		took             time.Duration
		tried, discarded []string
	}{
		"the first answers": {
			candidates: []candidate{{name: "a", takes: quick}, {name: "b"}},
			want:       "a",
			took:       quick,
			tried:      []string{"a"},
		},
		"the first fails at once": {
			candidates: []candidate{{name: "a", takes: quick, fails: true}, {name: "b", takes: quick}},
			want:       "b",
			took:       2 * quick,
			tried:      []string{"a", "b"},
		},
		"the first is silent": {
			candidates: []candidate{{name: "a", takes: time.Hour}, {name: "b", takes: quick}, {name: "c"}},
			want:       "b",
			took:       headStart + quick,
			tried:      []string{"a", "b"},
		},
		"the first answers too late": {
			candidates: []candidate{{name: "a", takes: time.Second, stubborn: true}, {name: "b"}},
			want:       "b",
			took:       time.Second,
			tried:      []string{"a", "b"},
			discarded:  []string{"a"},
		},
		"all fail": {
			candidates: []candidate{{name: "a", takes: time.Second, fails: true}, {name: "b", fails: true}},
			wantErr:    "a has failed",
			took:       time.Second,
			tried:      []string{"a", "b"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				var tried, discarded []string
				try := func(ctx context.Context, c candidate) (string, error) {
					mu.Lock()
					tried = append(tried, c.name)
					mu.Unlock()
					return c.try(ctx)
				}

				began := time.Now()
				got, err := Race(t.Context(), test.candidates, try, func(late string) {
					discarded = append(discarded, late)
				})
				if test.wantErr == "" {
					require.NoError(t, err)
				} else {
					require.EqualError(t, err, test.wantErr)
				}
				assert.Equal(t, test.want, got)
				assert.Equal(t, test.took, time.Since(began))
				assert.Equal(t, test.tried, tried)
				assert.Equal(t, test.discarded, discarded)
			})
		})
	}
}

func TestARaceWhoseContextHasEndedStillFails(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	try := func(ctx context.Context, c candidate) (string, error) { return c.try(ctx) }
	_, err := Race(ctx, []candidate{{name: "a"}, {name: "b", stubborn: true}}, try, nil)
	require.EqualError(t, err, "a has failed")
}
