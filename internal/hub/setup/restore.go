package setup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/archive"
	"github.com/wgjoin/wgjoin/internal/hub/backup"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/report"
)

// Restore makes this machine the hub that a backup is of.
func Restore(ctx context.Context, o Options, file io.ReaderAt, name string) (report.HubSetup, error) {
	snapshot, saved, err := readBackup(file, name)
	if err != nil {
		return report.HubSetup{}, err
	}
	return exclusively(o, "hub restore", func(o Options) (report.HubSetup, error) {
		former := formerHubs(ctx, o, snapshot, saved)
		if err := checkAlone(ctx, former, snapshot.Identity); err != nil {
			return report.HubSetup{}, err
		}
		if len(snapshot.Roster()) > 0 {
			saved = withoutJoin(saved)
		}
		if archive.Is(file) {
			return rebuild(ctx, o, file, snapshot, saved, former)
		}
		return restore(ctx, o, snapshot, saved, former)
	})
}

var errHubRuns = fault.Usage("the hub is running", "stop it first")

// readBackup checks either kind of file from end to end.
func readBackup(file io.ReaderAt, name string) (backup.Backup, config.Config, error) {
	var data []byte
	var err error
	if archive.Is(file) {
		data, err = archive.Check(file, backup.MaxSize)
	} else {
		data, err = io.ReadAll(io.NewSectionReader(file, 0, backup.MaxSize+1))
	}
	if err != nil {
		return backup.Backup{}, config.Config{}, &fault.Error{
			Kind: fault.Invalid, What: name + " is damaged", Why: err.Error(),
			Fix: "give a whole file that `wgjoin hub backup` wrote",
		}
	}
	return backup.Parse(data, name)
}

// renaming says what becomes of the server's Node, if it gets another name.
func renaming(old, now string) []string {
	if old == "" || old == now {
		return nil
	}
	return []string{fmt.Sprintf("The server's Node was %s, and on this machine it will be %s. "+
		"%[1]s stays behind, not Ready, with its labels and taints; its pods are not replaced until you run "+
		"`kubectl delete node %[1]s`, and local volumes stay bound to it. Run `wgjoin hub autoscaler --apply` again, "+
		"if you use that. To keep the Node instead, restore after: hostnamectl set-hostname %[1]s", old, now)}
}

// formerName returns that of the server's Node as the backup was made, if that can be told.
func (s *setup) formerName() string {
	_, certified := k3s.Agent{Root: string(s.Root), DataDir: s.server.dataDir}.Certificate()
	return cmp.Or(s.backup.ServerNode, certified) // An earlier release did not note it.
}

func restore(ctx context.Context, o Options, snapshot backup.Backup, saved config.Config, former []registry.Hub) (
	report.HubSetup, error) {
	s := &setup{Options: o, backup: &snapshot, identity: snapshot.Identity, hasKeys: true, former: former}
	if old, err := config.Read(o.Root); err == nil {
		s.old = &old
	}
	if o.NoStart && !o.DryRun && admin.NewClient(o.Root).Serving(ctx) {
		return report.HubSetup{}, errHubRuns
	}
	result, err := s.run(ctx, saved.Layer(), nil)
	if err == nil && !o.DryRun {
		result.Next = slices.Concat(s.restored, s.forgetFormer(ctx), s.newerWorkers(ctx), result.Next)
	}
	return result, err
}

// newerWorkers names the Nodes that joined after the backup, and for which the hub has no lease now.
func (s *setup) newerWorkers(ctx context.Context) []string {
	defer s.server.api.Close()
	nodes, err := s.server.api.Nodes(ctx)
	leases, leaseErr := admin.NewClient(s.Root).Leases(ctx)
	if err != nil || leaseErr != nil {
		return []string{"Once k3s and the hub run, `wgjoin doctor` names the workers that joined after the backup."}
	}
	var names []string
	gap := registry.Gap{From: s.backup.Made, Until: time.Now()}
	for _, node := range nodes {
		_, leased := leases[node.Name]
		onTunnel := slices.ContainsFunc(node.Addresses, s.config.Address.Contains)
		if !leased && onTunnel && node.Name != s.server.name && gap.Holds(node.Created) {
			names = append(names, node.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{"These workers joined after the backup: " + strings.Join(names, ", ") + ". " +
		"Each returns by itself, if it can prove its role, its invite or its kubelet's certificate. " +
		"`wgjoin hub nodes` shows one that cannot as refused: delete its Node, and invite it again."}
}
