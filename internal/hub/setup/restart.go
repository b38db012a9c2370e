package setup

import (
	"context"
	"path/filepath"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/systemd"
)

// debt is a file that says that a unit must be restarted. It is there from before the unit's settings
// change until after its restart, so that a run which was killed in between is made up for. A reboot pays it too.
type debt string

func (s *setup) debtOf(unit systemd.Unit) debt {
	return debt(filepath.Join(s.Root, "/run/wgjoin", "restart-"+string(unit)))
}

func (d debt) owed() bool { return disk.Exists(string(d)) }

func (d debt) pay() error { return disk.Remove(string(d)) }

// incurBy makes the first of these changes note the debt.
func (d debt) incurBy(changes []plan.Change) {
	if len(changes) > 0 {
		apply := changes[0].Apply
		changes[0].Apply = func(ctx context.Context) error {
			if err := disk.Write(string(d), nil, 0o600); err != nil {
				return err
			}
			return apply(ctx)
		}
	}
}

// payBy makes the last of these changes clear it.
func (d debt) payBy(changes []plan.Change) []plan.Change {
	if last := len(changes) - 1; last >= 0 {
		apply := changes[last].Apply
		changes[last].Apply = func(ctx context.Context) error {
			if err := apply(ctx); err != nil {
				return err
			}
			return d.pay()
		}
	}
	return changes
}
