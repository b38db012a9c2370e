package store

import (
	"context"
	"errors"
	"time"
)

// BusyLimit is how long the database is waited for.
const BusyLimit = time.Minute

// WhenFree calls use again for as long as another process has the database open.
func WhenFree(ctx context.Context, use func() error) error {
	err := use()
	for began := time.Now(); errors.Is(err, ErrBusy) && ctx.Err() == nil && time.Since(began) < BusyLimit; {
		err = use() // It has waited a while itself.
	}
	return err
}
