package server

import (
	"context"
	"io"
	"math"
	"strings"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/backup"
	"github.com/wgjoin/wgjoin/internal/hub/k3sconfig"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// BackUpHub writes a backup of the hub alone. That changes nothing, and so needs no plan.
func BackUpHub(ctx context.Context, root host.Root, w io.Writer) error {
	server, _ := k3sconfig.Read(root) // A k3s that cannot be read is no reason to have no backup.
	source := backup.Source{Root: root, ServerNode: server.NodeName, CopyDatabase: admin.NewClient(root).Database}
	return source.WriteHubAlone(ctx, w)
}

// BackUpWithK3s writes an archive, for which k3s stops for a moment.
func BackUpWithK3s(ctx context.Context, o Options, w io.Writer) error {
	_, err := Run(ctx, o, "hub backup", func(ctx context.Context, s Server) (plan.Plan, error) {
		if s.Root != "" && s.K3s.Binary.Installed {
			// Survey has not asked this binary. If it does not tell, a restore needs to be told.
			s.K3s.Binary.Version, _ = k3sinstall.InstalledVersion(ctx, s.Root.At(s.K3s.Binary.Path))
		}
		return planBackup(s, o, w)
	})
	return err
}

func planBackup(s Server, o Options, w io.Writer) (plan.Plan, error) {
	contents, err := planArchive(s, o.Sink)
	if err != nil {
		return plan.Plan{}, err
	}
	unit := k3sUnitOf(s, o)
	write := func(ctx context.Context) error {
		spool, err := backup.NewSpool(s.Root.At(host.HubState)) // k3s does not wait for a slow reader.
		if err != nil {
			return err
		}
		defer spool.Close()

		err = unit.whileStopped(ctx, func() error { return backupSourceOf(s).WriteArchive(ctx, spool, contents) })
		if err != nil {
			return err
		}
		_, err = io.Copy(w, io.NewSectionReader(spool, 0, math.MaxInt64))
		return err
	}
	if !s.K3s.Service.Running() {
		return plan.Plan{Changes: plan.Do("back the server up", write)}, nil
	}

	return plan.Plan{
		Changes: plan.Do("stop k3s, back the server up, and start k3s", write),
		Finish: func(ctx context.Context) ([]string, error) {
			if err := unit.awaitReady(ctx); err != nil { // The backup is all the more worth having.
				o.Sink.Warn("%v", err)
			}
			return nil, nil
		},
	}, nil
}

// planArchive returns what an archive of this server holds, and fails if none can be made now.
func planArchive(s Server, sink progress.Sink) (backup.ArchivedK3s, error) {
	if !s.Hub.exists() {
		return backup.ArchivedK3s{}, s.Hub.ConfigErr
	}
	paths, err := backup.K3sPaths(s.Root, s.K3s.Config, s.Hub.Config)
	if err != nil {
		return backup.ArchivedK3s{}, err
	}
	if err := checkStoppable(s.K3s); err != nil {
		return backup.ArchivedK3s{}, err
	}
	if err := checkQuorum(s); err != nil {
		return backup.ArchivedK3s{}, err
	}
	leftOut, err := backup.Files(s.Root, s.Hub.Config, paths).LeftOut()
	if err != nil {
		return backup.ArchivedK3s{}, err
	}
	if len(leftOut) > 0 {
		sink.Warn("the backup lacks what these lead to: %s", strings.Join(leftOut, ", "))
	}
	if s.K3s.File != k3s.DefaultConfig {
		sink.Warn("k3s's config is at %s; see that it is in the backup, which has %s",
			s.Root.At(s.K3s.File), strings.Join(paths, ", "))
	}
	return backup.ArchivedK3s{Version: s.K3s.Binary.Version.String(), Paths: paths}, nil
}

func backupSourceOf(s Server) backup.Source {
	return backup.Source{Root: s.Root, ServerNode: s.K3s.NodeName, CopyDatabase: admin.NewClient(s.Root).Database}
}
