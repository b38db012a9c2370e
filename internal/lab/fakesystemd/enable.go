package fakesystemd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// linkChange describes a symbolic link that was made or removed, in the form of systemd's reply.
type linkChange struct {
	Kind   string
	Link   string
	Target string
}

// enable reads the unit files anew, as systemd does, and does not use what was loaded.
func (m *Manager) enable(names []string) ([]linkChange, error) {
	var changes []linkChange
	for _, name := range names {
		u := m.load(name)
		if !u.found() {
			return nil, fmt.Errorf("unit file %s does not exist", name)
		}

		unitFile := u.files[0].path
		for _, target := range u.wantedBy {
			link := filepath.Join(unitDir, target+".wants", name)
			if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
				return nil, err
			}
			err := os.Symlink(unitFile, link)
			if errors.Is(err, fs.ErrExist) {
				continue
			}
			if err != nil {
				return nil, err
			}
			changes = append(changes, linkChange{Kind: "symlink", Link: link, Target: unitFile})
		}
	}
	return changes, nil
}

func disable(names []string) ([]linkChange, error) {
	var changes []linkChange
	for _, name := range names {
		links, err := filepath.Glob(filepath.Join(unitDir, "*.wants", name))
		if err != nil {
			return nil, err
		}
		for _, link := range links {
			if err := os.Remove(link); err != nil {
				return nil, err
			}
			changes = append(changes, linkChange{Kind: "unlink", Link: link})
		}
	}
	return changes, nil
}
