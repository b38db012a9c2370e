// Package sources reads a worker's settings from flags, environment, config file
// and user data, and the facts from its cloud and its disk, and has package spec judge them.
package sources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/textfile"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// Brief is how long the cloud gets where nobody should be kept waiting.
const Brief = 2 * time.Second

// Sources is where settings come from. What the caller named is read
// once, since it may be a pipe; the config file and user data are read anew each time.
type Sources struct {
	Root host.Root
	// Given is the flags and the environment, and Fallback lies beneath all other sources.
	Given, Fallback settings.Layer
	// LastGood, if set, are the settings of a join that has worked. They serve while the sources' own cannot.
	LastGood *spec.Settings

	in       settings.Input
	file     *settings.Document // from --config
	problems fault.Problems
}

// Open reads what the caller named.
func Open(in settings.Input) Sources {
	s := Sources{Root: host.Root(in.Root), Given: settings.Merge(in.Given), in: in}
	s.problems = s.Given.ReadFiles(in.Stdin)
	if in.Config != "" {
		data, err := in.Stdin.Read(in.Config)
		if err != nil {
			s.problems.Add("config", "", fmt.Errorf("cannot read %s: %w", in.Config, err))
		}
		s.file = new(settings.OfWorker().ParseFile(data, in.Config, filepath.Dir(in.Config)))
	}
	return s
}

// File reads the config file.
func (s Sources) File() settings.Document {
	if s.file != nil {
		return *s.file
	}
	path := s.Root.At(host.WorkerConfig)
	data, err := textfile.Read(path)
	document := settings.OfWorker().ParseFile(data, path, filepath.Dir(path))
	if !errors.Is(err, fs.ErrNotExist) {
		document.Problems.Add(path, "", host.UnlessUnprivileged(err))
	}
	return document
}

// Resolve checks the settings that the documents, strongest first, give beneath the flags and environment.
func (s Sources) Resolve(documents ...settings.Document) (spec.Settings, fault.Problems) {
	layers, problems := []settings.Layer{s.Given}, slices.Clone(s.problems)
	for _, document := range documents {
		layers, problems = append(layers, document.Layer), append(problems, document.Problems...)
	}
	layer := settings.Merge(append(layers, s.Fallback)...)
	problems = append(problems, layer.ReadFiles(nil)...)
	cfg, more := spec.ParseSettings(layer, strings.Fields(s.in.InstallExec))
	for _, document := range documents {
		cfg.SourceWarnings = append(cfg.SourceWarnings, document.Warnings...)
	}
	return cfg, append(problems, more...)
}

// Provider returns the cloud that the settings choose. It is none while those settings have problems.
func Provider(cfg spec.Settings) cloud.Provider {
	named := cfg.Layer.Has(settings.IMDSEndpoint)
	onAWS := cfg.Cloud == settings.CloudAWS || cfg.Cloud == settings.CloudAuto && (named || imds.OnEC2())
	if !onAWS || named && cfg.IMDSEndpoint == "" {
		return cloud.None()
	}
	return aws.NewProvider(cfg.IMDSEndpoint)
}

// idle wraps the error of settings that are sound, and name no cluster.
type idle struct {
	error
	unread fault.Problems
}

func (e idle) Unwrap() error { return e.error }

// Idle reports whether Load failed only because there is nothing to join.
func Idle(err error) bool { return errors.As(err, new(idle)) }

// Load reads every source, and reports every problem with them. The cloud gets until limit, or
// with 0 the timeout setting. Once the settings are sound, the Spec has them even beside an error.
func (s Sources) Load(ctx context.Context, limit time.Duration, sink progress.Sink) (spec.Spec, error) {
	made, err := s.loadAnew(ctx, limit, sink)
	if s.LastGood == nil || !errors.As(err, new(fault.Problems)) {
		return made, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	instance, cloudErr := Provider(*s.LastGood).Instance(ctx, sink.Waiting)
	if cloudErr != nil {
		return made, err
	}
	old, oldErr := s.makeSpec(*s.LastGood, nil, spec.Facts{Root: s.Root, Instance: instance})
	if oldErr != nil { // Then the settings are not what is wrong.
		return made, err
	}
	sink.Warn("going on with the settings that last worked, until these are mended: %v", err)
	return old, nil
}

func (s Sources) loadAnew(ctx context.Context, limit time.Duration, sink progress.Sink) (none spec.Spec, err error) {
	file := s.File()
	cfg, problems := s.Resolve(file)
	limit = cmp.Or(limit, max(cfg.Timeout, time.Second))
	if len(problems) > 0 {
		limit = min(limit, Brief)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	instance, err := Provider(cfg).Instance(ctx, sink.Waiting)
	if err != nil {
		return none, cmp.Or(problems.Err(), err)
	}
	userData := settings.ParseUserData(instance.UserData)
	if value, set := userData.Layer[settings.IMDSEndpoint]; set {
		userData.Problems.Add(string(settings.IMDSEndpoint), value.Source,
			errors.New("has no effect in user data, which is read through it; set it in "+host.WorkerConfig))
	}
	cfg, problems = s.Resolve(file, userData)
	if cfg.Cloud == settings.CloudNone {
		instance, _ = cloud.None().Instance(ctx, nil)
	}
	facts := spec.Facts{Root: s.Root, Instance: instance, SettingsOnly: userData.Alone && instance.ID != ""}
	if len(problems) == 0 && !cfg.NamesCluster() {
		unread := slices.Concat(file.Unread, userData.Unread)
		_, err := s.makeSpec(cfg, unread, facts)
		s.warnEarly(&cfg, err, sink)
		return none, withHub(idle{err, unread}, cfg, instance)
	}
	made, err := s.makeSpec(cfg, problems, facts)
	made.SourceWarnings = cfg.SourceWarnings
	s.warnEarly(&made.Settings, err, sink)
	return made, withHub(err, cfg, instance)
}

func (s Sources) makeSpec(cfg spec.Settings, problems fault.Problems, facts spec.Facts) (none spec.Spec, err error) {
	if s.Root.Has(host.HubConfig) || cfg.StartK3s && host.StartsServer(s.Root) {
		return none, fault.Usage("this machine is a k3s server or a hub", "run wgjoin on the machine that should join")
	}
	var conflicts fault.Problems
	facts.Machine, conflicts = survey(s.Root, cfg, facts.Instance)
	if err := append(cfg.WithMissing(problems), conflicts...).Err(); err != nil {
		return none, err
	}
	facts.Saved, err = state.ReadNode(s.Root)
	if err == nil && cfg.Enrols() && facts.ClonedFrom(cfg) == "" {
		facts.Enrolment, err = state.ReadEnrolment(s.Root)
	}
	if data, err := os.ReadFile(s.Root.At(state.InviteFile)); err == nil && !s.Given.Has(settings.Invite) {
		cfg.Invite, _ = protocol.ParseInvite(string(data)) // `up` checked it.
	}
	err = host.UnlessUnprivileged(err)
	if err != nil {
		return spec.Spec{Settings: cfg}, err
	}
	return spec.Make(cfg, facts)
}
