package setup

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/archive"
	"github.com/wgjoin/wgjoin/internal/hub/backup"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

// BackUp writes the hub's backup to w. With k3s it is an archive, for which k3s stops for a moment.
func BackUp(ctx context.Context, o Options, w io.Writer, withK3s bool) error {
	if !withK3s {
		name, _, _ := ServerNode(o.Root) // A k3s that cannot be read is no reason to have no backup.
		data, err := backup.Make(ctx, o.Root, name, backup.ArchivedK3s{}, admin.NewClient(o.Root).Database)
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	}
	s, err := o.open()
	if err != nil {
		return err
	}
	defer s.close()
	unlock, err := lock(o.Root)
	if err != nil {
		return err
	}
	defer unlock()
	contents, err := s.archived(ctx)
	if err != nil {
		return err
	}
	spool, err := newSpool(o.Root.At(host.HubState)) // k3s does not wait for a slow reader.
	if err != nil {
		return err
	}
	defer spool.Close()
	ran, err := s.whileStopped(ctx, func() error { return s.writeArchive(ctx, spool, contents) })
	if err == nil {
		_, err = io.Copy(w, io.NewSectionReader(spool, 0, math.MaxInt64))
	}
	if err == nil && ran {
		if err := s.awaitK3s(ctx); err != nil { // The backup is all the more worth having.
			o.Sink.Warn("%v", err)
		}
	}
	return err
}

// SpoolBackup copies a backup from a pipe, since a restore reads it twice. What is no archive is cut at its limit.
func SpoolBackup(pipe io.Reader) (*os.File, error) {
	dir := "/var/tmp" // /tmp may be in memory.
	if !disk.Exists(dir) || os.Getenv("TMPDIR") != "" {
		dir = os.TempDir()
	}
	spool, err := newSpool(dir)
	if err != nil {
		return nil, err
	}
	_, err = io.Copy(spool, io.LimitReader(pipe, backup.MaxSize+1))
	if err == nil && archive.Is(spool) {
		_, err = io.Copy(spool, pipe)
	}
	return spool, err
}

// newSpool returns a file with no name in dir, which is gone once it is closed.
func newSpool(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, ".wgjoin-spool-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// archived returns what a new machine needs to be this server.
func (s *setup) archived(ctx context.Context) (contents backup.ArchivedK3s, _ error) {
	if s.server.hasExternalStore() {
		return contents, fault.Usage("k3s keeps its data in a database elsewhere, which wgjoin cannot back up",
			"use that database's own tools, and `wgjoin hub backup` without --with-k3s")
	}
	if binary, found := host.FindK3s(s.Root, s.server.command); found {
		version, _ := k3sinstall.InstalledVersion(ctx, s.Root.At(binary)) // A restore then needs to be told.
		contents.Version = version.String()
	}
	unit := systemd.K3sServerFile("").Path
	paths := []string{
		filepath.Join(s.server.dataDir, "server"), filepath.Dir(k3s.DefaultConfig), "/etc/rancher/node",
		unit + ".env", unit + ".d", "/etc/default/k3s", "/etc/sysconfig/k3s",
	}
	if s.server.command.Foreign {
		paths = append(paths, unit)
	}
	if s.config.Adopt {
		paths = append(paths, wgQuickFile(s.config))
	}
	contents.Paths = slices.DeleteFunc(paths, func(path string) bool { return !s.Root.Has(path) })
	if file := strings.TrimSuffix(filepath.Dir(s.server.ownPath), ".d"); file != s.Root.At(k3s.DefaultConfig) {
		s.Sink.Warn("k3s's config is at %s; see that it is in the backup, which has %s",
			file, strings.Join(contents.Paths, ", "))
	}
	return contents, nil
}

func wgQuickFile(c config.Config) string { return "/etc/wireguard/" + c.Interface + ".conf" }

// writeArchive needs k3s to be stopped.
func (s *setup) writeArchive(ctx context.Context, w io.Writer, contents backup.ArchivedK3s) error {
	head, err := backup.Make(ctx, s.Root, s.server.name, contents, admin.NewClient(s.Root).Database)
	if err != nil {
		return err
	}
	return archive.Write(ctx, w, head, s.Root, contents.Paths)
}

// saveArchive is writeArchive to a file, which then counts as the last backup.
func (s *setup) saveArchive(ctx context.Context, path string, contents backup.ArchivedK3s) error {
	err := disk.Fill(path, 0o600, func(w io.Writer) error { return s.writeArchive(ctx, w, contents) })
	if err == nil {
		backup.Note(s.Root, true)
	}
	return err
}

// whileStopped does work while k3s does not run. If it ran, it is started again whatever happens. Its pods run on.
func (s *setup) whileStopped(ctx context.Context, work func() error) (ran bool, _ error) {
	running, err := s.stoppable(ctx)
	if err != nil {
		return false, err
	}
	if !running {
		return false, work()
	}
	err = disk.Write(host.PausedK3s, nil, 0o600)
	if err != nil {
		return false, err
	}
	err = s.systemd.Stop(ctx, systemd.K3sServer)
	if err == nil {
		err = work()
	}
	if failure := s.systemd.Start(context.WithoutCancel(ctx), systemd.K3sServer); failure != nil {
		return true, errors.Join(err, failure)
	}
	return true, errors.Join(err, disk.Remove(host.PausedK3s))
}

// stoppable reports whether k3s runs, and fails if wgjoin could not stop it.
func (s *setup) stoppable(ctx context.Context) (running bool, _ error) {
	unit, err := s.systemd.State(ctx, systemd.K3sServer)
	if err == nil && !unit.Running() && s.Root == "" && k3s.Runs(k3s.RoleServer) {
		err = fault.Usage("k3s must be stopped for this, and k3s.service is not what runs it", "stop it first")
	}
	return unit.Running(), err
}
