// Package setup changes the machine that the hub and the k3s server share. It is what
// the commands do that set a hub up, back it up, rotate its keys, upgrade its k3s and take it down.
package setup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/backup"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
)

const (
	sysctlFile = "/etc/sysctl.d/90-wgjoin.conf"
	// downloadedFile says that the k3s binary is one that wgjoin has put there.
	downloadedFile = "/var/lib/wgjoin/k3s-downloaded"
)

// Options are how a command should go about its work.
type Options struct {
	Root   host.Root
	DryRun bool
	// NoStart writes keys and settings, and leaves the services to the operator.
	NoStart bool
	Release host.Release
	// Timeout is how long a service gets to come up.
	Timeout time.Duration
	// Confirm shows the plan and returns an error unless the operator agrees.
	Confirm func(question string, plan []string) error
	Sink    progress.Sink
}

type setup struct {
	Options
	systemd host.Systemd
	server  *server
	old     *config.Config // nil on a machine that is no hub yet
	backup  *backup.Backup

	identity   config.Identity
	hasKeys    bool
	adoptedKey string
	config     config.Config
	own        ownConfig
	// former are the other hubs that a restore leaves behind.
	former []registry.Hub
	// restored is what Unpack had to say.
	restored []string
	// several says that this hub is, or is about to be, one of several.
	several bool
}

// exclusively runs a command under the lock, so that no plan is made from what another run is changing.
// It tries it dry first: bad settings must leave nothing behind, not even the lock's file.
func exclusively[Result any](o Options, name string, command func(Options) (Result, error)) (none Result, _ error) {
	if o.DryRun {
		return command(o)
	}
	if !o.NoStart && !o.Root.Live() {
		return none, fault.Usage("wgjoin cannot start services: systemd does not run this machine, or --root is given",
			"add --no-start, and run `wgjoin hub serve` and `k3s server` yourself")
	}
	if err := host.RequireRoot(name); err != nil {
		return none, err
	}
	dry := o
	if !o.Root.Has(host.EditLock) {
		dry.DryRun, dry.Sink = true, progress.Discard
		if _, err := command(dry); err != nil {
			return none, err
		}
	}
	unlock, err := lock(o.Root)
	if err != nil {
		return none, err
	}
	defer unlock()
	return command(o)
}

// ReadFile returns the settings of `hub init --config`. It takes a copy of a hub.yaml too, less what follows from k3s.
func ReadFile(stdin *settings.Stdin, path string, sink progress.Sink) (settings.Layer, error) {
	data, err := stdin.Read(path)
	if err != nil {
		return nil, fault.Problems{{Field: "config", Message: fmt.Sprintf("cannot read %s: %v", path, err)}}
	}
	document := settings.OfInit().ParseFile(data, path, filepath.Dir(path))
	for _, warning := range document.Warnings {
		sink.Warn("%s", warning)
	}
	for _, name := range []settings.Name{
		settings.K3sDataDir, settings.K3sPort, settings.PodRanges, settings.ServiceRanges,
	} {
		if document.Layer.Has(name) {
			sink.Warn("%s (%s) has no effect, since it follows from k3s's flags", name, document.Layer[name].Source)
		}
		delete(document.Layer, name)
	}
	if len(document.Layer)+len(document.Problems) == 0 {
		document.Problems.Add("config", "", errors.New(path+" has no settings; write them as `name: value` lines"))
	}
	return document.Layer, document.Problems.Err()
}

// Init makes this machine a hub, or changes what differs.
func Init(ctx context.Context, o Options, given settings.Layer) (report.HubSetup, error) {
	return exclusively(o, "hub init", func(o Options) (report.HubSetup, error) { return initialise(ctx, o, given) })
}

func initialise(ctx context.Context, o Options, given settings.Layer) (report.HubSetup, error) {
	s := &setup{Options: o}
	var base settings.Layer
	old, err := config.Read(o.Root)
	switch {
	case err == nil:
		s.old, base = &old, old.Layer()
		s.several = admin.NewClient(o.Root).Serving(ctx) && len(s.roster(ctx).Hubs) > 1
	case errors.Is(err, fs.ErrPermission):
		o.Sink.Warn("not run as root, so this leaves out the files that only root can read")
	case !errors.Is(err, config.ErrNoHub):
		return report.HubSetup{}, err
	}
	s.identity, s.hasKeys, err = config.ReadIdentity(o.Root)
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return report.HubSetup{}, err
	}
	if s.old != nil && !s.hasKeys && err == nil {
		return report.HubSetup{}, fault.Usage("this hub's keys are missing from "+s.Root.At(host.HubState),
			"run: wgjoin hub restore FILE; or, for a new hub that no old worker can join, delete "+
				s.Root.At(host.HubConfig))
	}
	return s.run(ctx, base, given)
}

func (s *setup) run(ctx context.Context, base, given settings.Layer) (result report.HubSetup, err error) {
	s.systemd.Root = s.Root
	defer s.systemd.Close()
	if s.isWorker() {
		return result, s.refuseWorker()
	}
	roles, problems := aws.ParseRoles(string(settings.AWSRole), given[settings.AWSRole].Items)
	args := config.ParseK3sArgs(&settings.Checker{Layer: settings.Merge(given, base)}) // decide reports their problems.
	before, err := surveyServer(s.Root)
	if err != nil {
		return result, err
	}
	s.server, err = surveyServerWith(s.Root, args)
	if err != nil {
		return result, err
	}
	if s.backup == nil {
		problems = append(problems, before.fixedSince(s.server)...)
	}
	if !s.NoStart {
		problems = append(problems, host.Rivals(s.Root, systemd.K3sServer, k3s.RoleServer)...)
	}
	if err := append(problems, s.decide(base, given)...).Err(); err != nil {
		return result, err
	}
	if s.backup != nil {
		if err := s.backup.CheckCluster(s.Root, s.config); err != nil {
			return result, err
		}
	}
	changes, risks, err := s.plan(ctx, roles)
	if err != nil {
		return result, err
	}
	result = report.HubSetup{DryRun: s.DryRun, Changes: plan.Lines(changes), Next: s.advice(ctx)}
	result.Hub = s.config.Endpoint()
	if s.DryRun {
		return result, nil
	}
	if len(risks) > 0 {
		if err := s.Confirm("This will "+strings.Join(risks, ", and ")+".", result.Changes); err != nil {
			return result, err
		}
	}
	undo := s.prepareUndo(ctx)
	err = plan.Apply(ctx, changes, s.Sink)
	if err == nil && !s.NoStart {
		err = s.awaitK3s(ctx)
	}
	if err != nil {
		return result, undo(err)
	}
	identity, _, err := config.ReadIdentity(s.Root)
	if err == nil {
		result.HubAccess = config.Hub{Config: s.config, Identity: identity}.Access()
	}
	if s.old != nil && s.several && !s.config.Matches(*s.old) {
		result.Next = append(result.Next, "All hubs need that setting alike. Run the same on each of the others.")
	}
	return result, err
}

func (s *setup) isWorker() bool {
	return systemd.K3sAgent.Installed(string(s.Root)) || s.Root.Has(host.NodeState)
}

func (s *setup) refuseWorker() error {
	fix := "run this on the k3s server; or first: wgjoin down"
	if systemd.K3sAgent.Installed(string(s.Root)) && !systemd.K3sAgentFile().Ours(string(s.Root)) {
		fix += ", and " + host.HowToUninstall(s.Root, systemd.K3sAgent)
	}
	return fault.Usage("this machine is a worker", fix)
}

func lock(root host.Root) (unlock func(), err error) {
	unlock, err = disk.Lock(root.At(host.EditLock))
	if errors.Is(err, disk.ErrLocked) {
		return nil, fault.New("another wgjoin is changing this machine", "wait for it to end")
	}
	return unlock, err
}
