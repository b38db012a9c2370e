package setup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/state"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

// plan returns the changes, and those of their effects that need a yes.
func (s *setup) plan(ctx context.Context, roles []protocol.Role) (changes []plan.Change, risks []string, _ error) {
	settings, settingsErr := s.config.Marshal()
	own, ownErr := s.own.marshal()
	unit, err := s.systemd.State(ctx, systemd.K3sServer)
	err = cmp.Or(settingsErr, ownErr, err)
	if err != nil {
		return nil, nil, err
	}
	if !s.NoStart && s.Root.Live() && unit.PID == 0 && !unit.Running() && k3s.Runs(k3s.RoleServer) {
		return nil, nil, fault.Usage("a k3s server runs here that k3s.service has not started, and two cannot run",
			"stop it (`systemctl status` shows its unit), or leave it to run with --no-start")
	}
	writeSettings := plan.Write(s.Root.At(host.HubConfig), settings, 0o600)
	writeOwn := plan.Write(s.server.ownPath, own, 0o600)
	_, keys, _ := strings.Cut(string(own), "\n")
	if len(writeOwn) > 0 {
		writeOwn[0].What += ", with " + strings.Join(strings.Fields(strings.ReplaceAll(keys, "- ", "")), " ")
	}
	if s.server.args == nil {
		writeOwn = append(writeOwn, plan.Remove(s.server.argsPath)...)
	} else {
		writeOwn = append(writeOwn, plan.Write(s.server.argsPath, s.server.args, 0o600)...)
	}
	prepare := func() []plan.Change {
		return slices.Concat(s.stateChanges(), writeSettings, s.roleChanges(ctx, roles), s.forwardingChanges())
	}
	risks = s.risks(ctx, unit)
	if s.NoStart {
		return append(prepare(), writeOwn...), risks, nil
	}
	s.restartOf(systemd.Hub).setBefore(writeSettings)
	binary, hasBinary := host.FindK3s(s.Root, s.server.command)
	if !hasBinary {
		changes = plan.Do("download k3s to "+s.Root.At(binary), s.download)
	} else if s.Release.Version != (k3sinstall.Version{}) {
		installed, _ := k3sinstall.InstalledVersion(ctx, s.Root.At(binary)) // One that does not run shows at its start.
		s.Release.WarnIfUnused(installed, s.Sink)
	}
	changes = append(changes, prepare()...)
	service, err := s.hubChanges(ctx, len(writeSettings) > 0 || s.backup != nil)
	server, restarts := s.k3sChanges(append(writeOwn, s.resetChanges(binary)...), unit, binary)
	if restarts && unit.Running() {
		risks = append(risks, "restart k3s")
	}
	return slices.Concat(changes, service, server), risks, err
}

func (s *setup) risks(ctx context.Context, k3sUnit systemd.State) (risks []string) {
	if s.backup != nil && s.Root.Has(host.HubState) {
		risks = append(risks, "replace this hub's keys and settings")
	}
	if len(s.former) > 0 {
		risks = append(risks, "make this the cluster's only server")
	}
	if s.old != nil && s.old.Port != s.config.Port && !s.several && s.mayHaveWorkers(ctx) {
		risks = append(risks, fmt.Sprintf("cut every worker off, until it is given the port %d", s.config.Port))
	}
	closesPorts := s.old == nil || s.old.PublicAPI && !s.config.PublicAPI
	inUse := k3sUnit.Running() || s.server.hasRun && s.backup == nil
	if closesPorts && inUse {
		rules, _ := (&firewall.Keeper{Policy: s.config.Firewall()}).Rules() // It is only for the words.
		risks = append(risks, rules.String())
	}
	return risks
}

func (s *setup) mayHaveWorkers(ctx context.Context) bool {
	leases, err := admin.NewClient(s.Root).Leases(ctx)
	return err != nil || len(leases) > 0
}

func (s *setup) hubChanges(ctx context.Context, changed bool) ([]plan.Change, error) {
	restart := s.restartOf(systemd.Hub)
	service, err := s.systemd.Service(ctx, systemd.HubFile(), changed || restart.isSet(), s.Sink)
	if len(service) == 0 {
		return nil, err
	}
	wait := "wait for the hub, which brings " + s.config.Interface + " to order and closes k3s's ports"
	await := func(ctx context.Context) error { return s.systemd.Await(ctx, systemd.Hub, s.Timeout, s.Sink, nothing) }
	return append(restart.clearAfter(service), plan.Do(wait, await)...), err
}

func (s *setup) k3sChanges(changes []plan.Change, unit systemd.State, binary string) (_ []plan.Change, restarts bool) {
	restart, files := s.restartOf(systemd.K3sServer), []systemd.File{systemd.K3sServerDropIn()}
	if !s.server.command.Foreign {
		files = append(files, systemd.K3sServerFile(binary))
	}
	if s.Root == "" && s.old != nil && !k3s.OverlayFits(s.config.MTU) {
		const what = "stop k3s and remove flannel.1, which k3s makes again for the new MTU"
		changes = append(changes, plan.Do(what, func(ctx context.Context) error {
			if err := s.systemd.Stop(ctx, systemd.K3sServer); err != nil {
				return err
			}
			return k3s.FitOverlay(s.config.MTU)
		})...)
	}
	restart.setBefore(changes)
	restarts = len(changes) > 0 || restart.isSet()
	return append(changes, restart.clearAfter(s.systemd.Unit(systemd.K3sServer, unit, restarts, files...))...), restarts
}

const kubectlPath = "/usr/local/bin/kubectl"

func (s *setup) download(ctx context.Context) error {
	version, err := s.Release.Choose(ctx)
	if err == nil {
		err = s.Release.Fetch(ctx, version, s.Sink)
	}
	if err == nil {
		err = disk.Write(downloadedFile, nil, 0o600)
	}
	if _, missing := exec.LookPath("kubectl"); err == nil && missing != nil { // k3s acts as kubectl under that name.
		_ = os.Symlink("k3s", kubectlPath) // `k3s kubectl` works without.
	}
	return err
}

func (s *setup) stateChanges() []plan.Change {
	dir := s.Root.At(host.HubState)
	switch {
	case s.backup != nil:
		return plan.Do("put the backup's keys and leases in "+dir, func(ctx context.Context) (err error) {
			if !s.NoStart {
				if err := s.systemd.Stop(ctx, systemd.Hub); err != nil {
					return err
				}
			}
			s.restored, err = s.backup.Unpack(ctx, s.Root)
			return err
		})
	case !s.hasKeys || s.identity.Adopted != s.adoptedKey: // The keys may be those of an init that was rolled back.
		return plan.Do("make the hub's keys and database in "+dir,
			func(context.Context) error { return state.Create(s.Root, s.adoptedKey) })
	}
	return nil
}

func (s *setup) roleChanges(ctx context.Context, roles []protocol.Role) (changes []plan.Change) {
	var allowed report.Roles
	if len(roles) > 0 && s.old != nil && (!s.DryRun || admin.NewClient(s.Root).Serving(ctx)) {
		allowed, _ = admin.NewClient(s.Root).Allow(ctx) // If that fails, so will the change, and say why.
	}
	for _, role := range roles {
		if !slices.Contains(allowed, role) {
			changes = append(changes, plan.Do("allow "+string(role), func(ctx context.Context) error {
				_, err := admin.NewClient(s.Root).Allow(ctx, role)
				return err
			})...)
		}
	}
	return changes
}

func (s *setup) forwardingChanges() []plan.Change {
	text := "# Written by wgjoin: workers reach each other through this machine.\n"
	var switches []plan.Change
	forward := func(family, key string) {
		text += key + " = 1\n"
		file := "/proc/sys/" + strings.ReplaceAll(key, ".", "/")
		if now, _ := os.ReadFile(file); s.Root == "" && string(now) != "1\n" {
			switches = append(switches, plan.Do("turn "+family+" forwarding on",
				func(context.Context) error { return os.WriteFile(file, []byte("1"), 0o600) })...)
		}
	}
	forward("IPv4", "net.ipv4.ip_forward")
	if s.config.Address6.IsValid() {
		forward("IPv6", "net.ipv6.conf.all.forwarding")
	}
	return append(plan.Write(s.Root.At(sysctlFile), []byte(text), 0o644), switches...)
}
