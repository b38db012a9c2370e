package setup

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/systemd"
)

// plan returns the changes, and a question if they need a yes.
func (s *setup) plan(ctx context.Context, roles []protocol.Role) (changes []plan.Change, question string, err error) {
	settings, err := s.config.Marshal()
	if err != nil {
		return nil, "", err
	}
	own, err := s.own.marshal()
	if err != nil {
		return nil, "", err
	}
	writeSettings, writeOwn := plan.Write(s.Root.At(host.HubConfig), settings, 0o600), plan.Write(s.server.ownPath, own, 0o600)
	if len(writeOwn) > 0 {
		_, keys, _ := strings.Cut(string(own), "\n")
		writeOwn[0].What += ", with " + strings.Join(strings.Fields(strings.ReplaceAll(keys, "- ", "")), " ")
	}
	hubRestart, k3sRestart := s.restartOf(systemd.Hub), s.restartOf(systemd.K3sServer)
	if !s.NoStart {
		hubRestart.setBefore(writeSettings)
		k3sRestart.setBefore(writeOwn)
	}
	binary, hasBinary := host.FindK3s(s.Root, s.server.command)
	if !hasBinary && !s.NoStart {
		changes = plan.Do("download k3s to "+s.Root.At(binary), s.download)
	}
	changes = slices.Concat(changes, s.stateChanges(), writeSettings, s.roleChanges(ctx, roles), s.forwardingChanges())

	unit, err := s.systemd.State(ctx, systemd.K3sServer)
	if err != nil {
		return nil, "", err
	}
	var risks []string
	if s.backup != nil && s.Root.Has(host.HubState) {
		risks = append(risks, "replace this hub's keys and leases")
	}
	if closes := s.old == nil || s.old.PublicAPI && !s.config.PublicAPI; closes && (unit.Running() || s.server.hasRun && s.backup == nil) {
		rules, _ := firewall.Public(s.config.Interface, s.config.ClosedPorts()) // It is only for the words.
		if len(rules.Links) > 0 {
			risks = append(risks, rules.String())
		}
	}
	if s.NoStart {
		return append(changes, writeOwn...), ask(risks), nil
	}

	service, err := s.systemd.Service(ctx, systemd.HubFile(), len(writeSettings) > 0 || s.backup != nil || hubRestart.isSet(), s.Sink)
	if len(service) > 0 {
		service = append(hubRestart.clearAfter(service), plan.Do(fmt.Sprintf("wait for the hub, which brings %s to order and closes k3s's ports", s.config.Interface), s.awaitHub)...)
	}
	files := []systemd.File{systemd.K3sServerDropIn()}
	if !s.server.command.Foreign {
		files = append(files, systemd.K3sServerFile(binary))
	}
	if s.Root == "" && s.old != nil && !k3s.OverlayFits(s.config.MTU) {
		refit := plan.Do("remove flannel.1, which k3s makes again for the new MTU", func(context.Context) error { return k3s.FitOverlay(s.config.MTU) })
		k3sRestart.setBefore(refit)
		writeOwn = append(writeOwn, refit...)
	}
	restart := len(writeOwn) > 0 || k3sRestart.isSet()
	if restart && unit.Running() {
		risks = append(risks, "restart k3s")
	}
	return slices.Concat(changes, service, writeOwn, k3sRestart.clearAfter(s.systemd.Unit(systemd.K3sServer, unit, restart, files...))), ask(risks), err
}

func ask(risks []string) string {
	if len(risks) == 0 {
		return ""
	}
	return "This will " + strings.Join(risks, ", and ") + "."
}

func (s *setup) download(ctx context.Context) error {
	version, err := s.Release.Choose(ctx)
	if err != nil {
		return err
	}
	if err := s.Release.Fetch(ctx, version, s.Sink); err != nil {
		return err
	}
	if _, err := exec.LookPath("kubectl"); err != nil { // k3s acts as kubectl under that name.
		_ = os.Symlink("k3s", filepath.Join(filepath.Dir(host.K3sPath), "kubectl")) // `k3s kubectl` works without.
	}
	return nil
}

func (s *setup) stateChanges() []plan.Change {
	switch {
	case s.backup != nil:
		return plan.Do("put the backup's keys and leases in "+s.Root.At(host.HubState), func(ctx context.Context) error {
			if !s.NoStart {
				if err := s.systemd.Stop(ctx, systemd.Hub); err != nil {
					return err
				}
			}
			return s.backup.Unpack(s.Root)
		})
	case !s.hasKeys || s.identity.Adopted != s.adoptedKey: // The keys may be those of an init that was rolled back.
		return plan.Do("make the hub's keys and database in "+s.Root.At(host.HubState), func(context.Context) error { return hub.Create(s.Root, s.adoptedKey) })
	}
	return nil
}

func (s *setup) roleChanges(ctx context.Context, roles []protocol.Role) (changes []plan.Change) {
	admin := hub.Admin{Root: s.Root}
	var allowed report.Roles
	if len(roles) > 0 && s.old != nil && (!s.DryRun || admin.Serving(ctx)) {
		allowed, _ = admin.Allow(ctx) // If that fails, so will the change, and say why.
	}
	for _, role := range roles {
		if !slices.Contains(allowed, role) {
			changes = append(changes, plan.Do("allow "+string(role), func(ctx context.Context) error {
				_, err := admin.Allow(ctx, role)
				return err
			})...)
		}
	}
	return changes
}

func (s *setup) forwardingChanges() []plan.Change {
	changes := plan.Write(s.Root.At(sysctlFile), []byte("# Written by wgjoin: workers reach each other through this machine.\nnet.ipv4.ip_forward = 1\n"), 0o644)
	if now, _ := os.ReadFile(forwardFile); string(now) != "1\n" {
		changes = append(changes, plan.Do("turn IPv4 forwarding on", func(context.Context) error { return os.WriteFile(forwardFile, []byte("1"), 0o600) })...)
	}
	return changes
}
