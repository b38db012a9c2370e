package backup

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/archive"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/k3sconfig"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/systemd"
)

// Source is the hub that a backup is made of. The hub may be running.
type Source struct {
	Root host.Root
	// ServerNode is the name of the server's Node, or "" if that is not known.
	ServerNode string
	// CopyDatabase returns the hub's database as of one moment.
	CopyDatabase func(context.Context) ([]byte, error)
}

// WriteHubAlone writes a backup that has nothing of k3s's.
func (s Source) WriteHubAlone(ctx context.Context, w io.Writer) error {
	data, err := s.marshal(ctx, hubAloneVersion, ArchivedK3s{})
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}

// WriteArchive writes a backup with k3s, which must be stopped.
func (s Source) WriteArchive(ctx context.Context, w io.Writer, contents ArchivedK3s) error {
	head, err := s.marshal(ctx, archiveVersion, contents)
	if err != nil {
		return err
	}
	hub, err := config.Read(s.Root)
	if err != nil {
		return err
	}
	return archive.Write(ctx, w, head, Files(s.Root, hub, contents.Paths))
}

// Files returns what an archive of these paths has, with the rules for the links among them.
func Files(root host.Root, hub config.Config, paths []string) archive.Contents {
	server := serverDir(hub.DataDir)
	return archive.Contents{
		Root:  root,
		Paths: paths,
		Needed: []string{
			server + "/db", server + "/tls", server + "/cred", server + "/token",
			k3s.DefaultConfig, k3s.DefaultConfig + ".d",
		},
		Unfollowed: []string{server + "/db/snapshots", server + "/logs"}, // They are on another disk for their size.
	}
}

// SaveArchive is WriteArchive to a file, which then counts as the last backup.
func (s Source) SaveArchive(ctx context.Context, path string, contents ArchivedK3s) error {
	err := disk.Fill(path, 0o600, func(w io.Writer) error { return s.WriteArchive(ctx, w, contents) })
	if err != nil {
		return err
	}
	Note(s.Root, true)
	return nil
}

func (s Source) marshal(ctx context.Context, version int, contents ArchivedK3s) ([]byte, error) {
	made := time.Now().UTC() // What comes later may be missing.
	database, err := s.CopyDatabase(ctx)
	if err != nil {
		return nil, err
	}
	hub, err := config.Load(s.Root)
	if err != nil {
		return nil, err
	}
	settings, err := hub.Marshal()
	if err != nil {
		return nil, err
	}
	ca, err := hub.Server(s.Root).CA()
	if err != nil {
		return nil, err
	}
	hostname, _ := os.Hostname() // No program reads it back.

	return json.Marshal(Backup{
		Version:    version,
		Made:       made,
		CAHash:     kube.HashCA(ca),
		Settings:   string(settings),
		Identity:   hub.Identity,
		Database:   database,
		ServerNode: s.ServerNode,
		Hostname:   hostname,
		K3s:        contents,
	})
}

// K3sPaths returns the files and folders under root that a new machine needs to be this server.
func K3sPaths(root host.Root, server k3sconfig.Config, hub config.Config) ([]string, error) {
	if server.HasExternalStore() {
		return nil, fault.Usage("k3s keeps its data in a database elsewhere, which wgjoin cannot back up",
			"use that database's own tools, and `wgjoin hub backup` without --with-k3s")
	}
	unit := systemd.K3sServerFile("").Path
	paths := []string{
		serverDir(server.DataDir),
		filepath.Dir(k3s.DefaultConfig),
		"/etc/rancher/node",
		unit + ".env",
		unit + ".d",
		"/etc/default/k3s",
		"/etc/sysconfig/k3s",
	}
	if server.Command.Foreign {
		paths = append(paths, unit)
	}
	if hub.Adopt {
		paths = append(paths, wgQuickFile(hub))
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !root.Has(path) }), nil
}

func serverDir(dataDir string) string { return filepath.Join(dataDir, "server") }

func wgQuickFile(hub config.Config) string { return "/etc/wireguard/" + hub.Interface + ".conf" }
