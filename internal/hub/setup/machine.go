package setup

import (
	"context"
	"encoding/json"
	"os"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/systemd"
)

// The first hub's part in another server's join. The hub's service may change nothing outside its own folder, so the
// operator's invite leaves a unit that runs `hub share`, and the service only starts that.

const (
	shareUnit systemd.Unit = "wgjoin-hub-share.service"
	// moveFailure has the fault with which `hub share` has last ended, until the joining server has been told.
	moveFailure = "/run/wgjoin-hub/share-failure.json"
)

func shareFile() systemd.File {
	return systemd.File{Path: "/etc/systemd/system/" + string(shareUnit), Content: []byte(
		`# Written by wgjoin, which replaces it. The hub starts it when a second server joins.
[Unit]
Description=Move k3s to embedded etcd, and the hub's records into the cluster

[Service]
Type=oneshot
ExecStart=wgjoin hub share --yes --verbose
`)}
}

// InviteServer makes a server's invite, and readies a single hub for its use.
func InviteServer(ctx context.Context, o Options, life time.Duration) (none report.ServerInvitation, _ error) {
	s, err := o.open()
	if err != nil {
		return none, err
	}
	defer s.close()
	if err := s.checkShare(); err != nil {
		return none, err
	}
	invitation, err := admin.NewClient(s.Root).InviteServer(ctx, life)
	if err != nil || !s.Root.Live() || s.roster(ctx).InCluster() {
		return invitation, err
	}
	if err := plan.Apply(ctx, append(s.systemd.Write(shareFile()), s.systemd.Reloading()...), s.Sink); err != nil {
		return none, err
	}
	return invitation, disk.Remove(moveFailure)
}

func noteMove(root host.Root, err error) {
	if err == nil {
		_ = disk.Remove(root.At(moveFailure))
	} else if root.Has(host.HubConfig) {
		_ = disk.WriteJSON(root.At(moveFailure), fault.From(err)) // Without it, the move is only tried again.
	}
}

// Machine is the [api.Machine] under a root.
type Machine host.Root

// Describe implements api.Machine.
func (m Machine) Describe(context.Context) (k3sFlags, move []string, _ error) {
	s, err := Options{Root: host.Root(m)}.open()
	if err != nil {
		return nil, nil, err
	}
	defer s.close()
	for _, flag := range s.server.alike() {
		k3sFlags = append(k3sFlags, flag.String())
	}
	for _, line := range plan.Lines(s.shareChanges()) {
		move = append(move, "on "+s.server.name+": "+line)
	}
	return k3sFlags, move, s.checkShare()
}

// Move implements api.Machine.
func (m Machine) Move(ctx context.Context) error {
	root := host.Root(m)
	if !root.Live() || !shareUnit.Installed("") {
		return fault.Refusal("", "the first hub cannot move k3s to etcd by itself, since systemd does not run it",
			"run there `wgjoin hub share`, and then this again")
	}
	var manager systemd.Manager
	defer manager.Close()
	if unit, err := manager.State(ctx, shareUnit); err != nil || unit.Running() || unit.Queued {
		return err
	}
	var failure fault.Error
	if data, _ := os.ReadFile(moveFailure); json.Unmarshal(data, &failure) != nil {
		return manager.Start(ctx, shareUnit)
	}
	failure.Kind, failure.What = fault.Final, "on the first hub: "+failure.What
	failure.Fix += "\nthen run this again; a backup from before the move is in " + backupDir + " there"
	_ = disk.Remove(moveFailure) // If it stays, the next invite removes it.
	return &failure
}
