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
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/textfile"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// Save returns the changes that hand the service what came from flags and environment, or from --config in the old
// file's place. Files that those name are saved by content, because they seldom stay where they were.
func (s Sources) Save(made spec.Spec) (changes []plan.Change, _ error) {
	path := s.Root.At(host.WorkerConfig)
	old, err := textfile.Read(path)
	if host.UnlessUnprivileged(err) != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	own := maps.Clone(s.Given)
	if s.file != nil && !disk.SameFile(s.in.Config, path) {
		own, old = settings.Merge(s.Given, s.file.Layer), nil
		_ = own.ReadFiles(nil) // Load has reported any that cannot be read.
	}
	if len(made.SavedK3sArgs) > 0 {
		own.Set(settings.K3sArg, "", made.SavedK3sArgs...)
	}
	data, err := settings.OfWorker().Update(old, own)
	if err != nil {
		return nil, fault.Usage(path+": "+err.Error(), "")
	}
	if len(data) > 0 || s.file != nil {
		changes = plan.Write(path, data, 0o600)
	}
	// An invite has a file of its own, which goes once it is spent.
	last, _ := state.ReadLastJoin(s.Root)
	named := made.Invite.ID != "" && (s.Given.Has(settings.Invite) || s.file != nil)
	if named && (made.Access.Lease == nil || !last.Join.Succeeded) {
		text := made.Invite.Text.Reveal() + "\n"
		changes = append(changes, plan.Write(s.Root.At(state.InviteFile), []byte(text), 0o600)...)
	}
	return changes, nil
}
