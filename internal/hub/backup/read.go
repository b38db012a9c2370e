package backup

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/archive"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
)

const badFileFix = "give a file that `wgjoin hub backup` wrote"

// File is a backup of either kind that has been checked from end to end.
type File struct {
	Backup
	// Config is the backup's Settings, parsed.
	Config config.Config
	// Archive is the whole file if it has k3s in it, and otherwise nil.
	Archive io.ReaderAt
}

// Open checks a file. The name is for messages.
func Open(content io.ReaderAt, name string) (File, error) {
	var file File
	var data []byte
	var err error
	if archive.Is(content) {
		file.Archive = content
		data, err = archive.Check(content, MaxSize)
	} else {
		data, err = io.ReadAll(io.NewSectionReader(content, 0, MaxSize+1))
	}
	if err != nil {
		return File{}, fault.Usage(name+" is damaged", "give a whole file that `wgjoin hub backup` wrote").Because(err)
	}

	file.Backup, file.Config, err = Parse(data, name)
	if err != nil {
		return File{}, err
	}
	return file, nil
}

// HasWGQuickFile reports whether the archive has the file of an adopted link.
func (f File) HasWGQuickFile() bool { return slices.Contains(f.K3s.Paths, wgQuickFile(f.Config)) }

// Parse checks the JSON of a backup, and returns it with its settings.
func Parse(data []byte, name string) (Backup, config.Config, error) {
	if len(data) > MaxSize {
		what := fmt.Sprintf("%s is larger than the limit of %d MiB", name, MaxSize>>20)
		return Backup{}, config.Config{}, fault.Usage(what, badFileFix)
	}
	b, err := decode(data, name)
	if err != nil {
		failure := fault.From(err)
		return Backup{}, config.Config{}, fault.Usage(failure.What, failure.Fix)
	}
	settings, err := config.Unmarshal([]byte(b.Settings), name)
	if err != nil {
		return Backup{}, config.Config{}, err
	}
	return b, settings, nil
}

func decode(data []byte, name string) (Backup, error) {
	b, err := disk.DecodeVersioned[Backup](name, data, archiveVersion, badFileFix)
	if err != nil {
		return Backup{}, err
	}
	b.records, err = readDatabaseCopy(b.Database)
	if err != nil || !b.Identity.Complete() || slices.ContainsFunc(b.K3s.Paths, isUnsafePath) {
		return Backup{}, disk.Damaged(name, badFileFix)
	}
	return b, nil
}

// isUnsafePath holds for a path that is relative or not clean, and for the root itself.
func isUnsafePath(path string) bool { return path != filepath.Join("/", path) || path == "/" }

// readDatabaseCopy goes through a file, since bbolt opens nothing else.
func readDatabaseCopy(database []byte) (registry.Records, error) {
	dir, err := os.MkdirTemp("", "wgjoin-")
	if err != nil {
		return registry.Records{}, err
	}
	defer os.RemoveAll(dir)

	path := filepath.Join(dir, "hub.db")
	if err := os.WriteFile(path, database, 0o600); err != nil {
		return registry.Records{}, err
	}
	db, err := store.OpenToRead(path)
	if err != nil {
		return registry.Records{}, err
	}
	records := db.Snapshot()
	return records, db.Close()
}
