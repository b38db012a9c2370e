package fakesystemd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// linkChange is systemd's account of one link that it made or removed.
type linkChange struct{ Kind, Link, Target string }

// enable goes by the files as they are now, not as they were loaded, as systemd does.
func (m *Manager) enable(names []string) (changes []linkChange, err error) {
	for _, name := range names {
		u := m.load(name)
		if !u.found() {
			return nil, fmt.Errorf("unit file %s does not exist", name)
		}
		for _, target := range u.wantedBy {
			link := filepath.Join(unitDir, target+".wants", name)
			if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
				return nil, err
			}
			if err := os.Symlink(u.files[0].path, link); err == nil {
				changes = append(changes, linkChange{"symlink", link, u.files[0].path})
			} else if !errors.Is(err, fs.ErrExist) {
				return nil, err
			}
		}
	}
	return changes, nil
}

func disable(names []string) (changes []linkChange, err error) {
	for _, name := range names {
		links, err := filepath.Glob(filepath.Join(unitDir, "*.wants", name))
		if err != nil {
			return nil, err
		}
		for _, link := range links {
			if err := os.Remove(link); err != nil {
				return nil, err
			}
			changes = append(changes, linkChange{"unlink", link, ""})
		}
	}
	return changes, nil
}
