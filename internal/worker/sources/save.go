package sources

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/textfile"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// Save returns the changes that hand the service what came from flags and environment, or from --config in the old
// file's place. Files that those settings name are saved by content, because they seldom stay where they were.
// hasLease says that the machine holds a lease which the hub has not disowned.
func (s Sources) Save(cfg spec.Settings, hasLease bool) ([]plan.Change, error) {
	changes, err := s.saveConfig(cfg)
	if err != nil {
		return nil, err
	}
	return append(changes, s.saveInvite(cfg.Invite, hasLease)...), nil
}

func (s Sources) saveConfig(cfg spec.Settings) ([]plan.Change, error) {
	path := s.Root.At(host.WorkerConfig)
	old, err := textfile.Read(path)
	if host.UnlessUnprivileged(err) != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	own := maps.Clone(s.Given)
	if s.file != nil && !disk.SameFile(s.in.Config, path) {
		old = nil
		own = settings.Merge(s.Given, s.file.Layer)
		_ = own.ReadFiles(nil) // Load has reported each file that cannot be read.
	}
	if len(cfg.SavedK3sArgs) > 0 {
		own.Set(settings.K3sArg, "", cfg.SavedK3sArgs...)
	}

	data, err := settings.OfWorker().Update(old, own)
	if err != nil {
		return nil, fault.Usage(path+": "+err.Error(), "")
	}
	if len(data) == 0 && s.file == nil {
		return nil, nil
	}
	return plan.Write(path, data, 0o600), nil
}

// saveInvite gives an invite a file of its own, which goes once the invite is spent.
func (s Sources) saveInvite(invite protocol.Invite, hasLease bool) []plan.Change {
	given := s.Given.Has(settings.Invite) || s.file != nil
	if invite.ID == "" || !given {
		return nil
	}
	last, _ := state.ReadLastJoin(s.Root)
	if hasLease && last.Join.Succeeded {
		return nil
	}
	return plan.Write(s.Root.At(state.InviteFile), []byte(invite.Text.Reveal()+"\n"), 0o600)
}
