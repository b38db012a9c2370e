package sources

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// idleError wraps the error of settings that are valid, and name no cluster.
type idleError struct {
	error
	unread fault.Problems
}

func (e idleError) Unwrap() error { return e.error }

// Idle reports whether Load failed only because there is nothing to join.
func Idle(err error) bool {
	_, found := errors.AsType[idleError](err)
	return found
}

// Unread returns the places in which an Idle error's settings may be hidden.
func Unread(err error) fault.Problems {
	idle, _ := errors.AsType[idleError](err)
	return idle.unread
}

// Load reads every source, and reports every problem with them. The cloud gets until limit, or
// with 0 the timeout setting. Once the settings are valid, the Spec has them even beside an error.
func (s Sources) Load(ctx context.Context, limit time.Duration, sink progress.Sink) (spec.Spec, error) {
	made, err := s.loadAnew(ctx, limit, sink)
	if _, invalid := errors.AsType[fault.Problems](err); !invalid || s.LastGood == nil {
		return made, err
	}

	lastGood, lastGoodErr := s.loadLastGood(ctx, limit, sink)
	if lastGoodErr != nil { // Then the settings are not what is wrong.
		return made, err
	}
	sink.Warn("going on with the settings that last worked, until these are mended: %v", err)
	return lastGood, nil
}

func (s Sources) loadLastGood(ctx context.Context, limit time.Duration, sink progress.Sink) (spec.Spec, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	instance, err := Provider(*s.LastGood).Instance(ctx, sink.Waiting)
	if err != nil {
		return spec.Spec{}, err
	}
	return s.makeSpec(*s.LastGood, nil, spec.Facts{Root: s.Root, Instance: instance})
}

func (s Sources) loadAnew(ctx context.Context, limit time.Duration, sink progress.Sink) (spec.Spec, error) {
	file := s.File()
	instance, err := s.readInstance(ctx, file, limit, sink)
	if err != nil {
		return spec.Spec{}, err
	}

	userData := parseUserData(instance.UserData)
	cfg, problems := s.Resolve(file, userData)
	facts := spec.Facts{Root: s.Root, Instance: instance, SettingsOnly: userData.Alone}
	if cfg.Cloud == settings.CloudNone { // The user data itself may say so.
		facts.Instance, _ = cloud.None().Instance(ctx, nil)
		facts.SettingsOnly = false
	}

	if len(problems) == 0 && !cfg.NamesCluster() {
		unread := slices.Concat(file.Unread, userData.Unread)
		_, err := s.makeSpec(cfg, unread, facts)
		s.warnEarly(cfg.SourceWarnings, err, sink)
		return spec.Spec{}, withHub(idleError{error: err, unread: unread}, cfg, facts.Instance)
	}

	made, err := s.makeSpec(cfg, problems, facts)
	made.SourceWarnings = s.warnEarly(cfg.SourceWarnings, err, sink)
	return made, withHub(err, cfg, facts.Instance)
}

// readInstance asks the cloud that flags and config file choose. If they have problems, the cloud gets little time,
// and the problems explain its silence.
func (s Sources) readInstance(ctx context.Context, file settings.Document, limit time.Duration, sink progress.Sink) (
	cloud.Instance, error) {
	cfg, problems := s.Resolve(file)
	if limit == 0 {
		limit = max(cfg.Timeout, time.Second)
	}
	if len(problems) > 0 {
		limit = min(limit, Brief)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	instance, err := Provider(cfg).Instance(ctx, sink.Waiting)
	if err != nil && len(problems) > 0 {
		return cloud.Instance{}, problems
	}
	return instance, err
}

func parseUserData(data []byte) settings.Document {
	document := settings.ParseUserData(data)
	if value, set := document.Layer[settings.IMDSEndpoint]; set {
		document.Problems.Add(string(settings.IMDSEndpoint), value.Source,
			errors.New("has no effect in user data, which is read through it; set it in "+host.WorkerConfig))
	}
	return document
}

// makeSpec adds what is on the disk to the facts.
func (s Sources) makeSpec(cfg spec.Settings, problems fault.Problems, facts spec.Facts) (spec.Spec, error) {
	if s.Root.Has(host.HubConfig) || (cfg.StartK3s && host.StartsServer(s.Root)) {
		return spec.Spec{}, fault.Usage("this machine is a k3s server or a hub",
			"run wgjoin on the machine that should join")
	}

	machine, unreadable := survey(s.Root, cfg)
	facts.Machine = machine
	problems = slices.Concat(cfg.WithMissing(problems), unreadable, facts.Conflicts(cfg))
	if len(problems) > 0 {
		return spec.Spec{}, problems
	}

	if data, err := os.ReadFile(s.Root.At(state.InviteFile)); err == nil && !s.Given.Has(settings.Invite) {
		cfg.Invite, _ = protocol.ParseInvite(string(data)) // `up` has checked the invite that it saved.
	}
	facts, err := withState(cfg, facts)
	if err := host.UnlessUnprivileged(err); err != nil {
		return spec.Spec{Settings: cfg}, err
	}
	return spec.Make(cfg, facts)
}

// withState adds node.json to the facts, and enrolment.json unless that is of no use or another instance's.
func withState(cfg spec.Settings, facts spec.Facts) (spec.Facts, error) {
	var err error
	facts.Saved, err = state.ReadNode(facts.Root)
	if err != nil {
		return facts, err
	}
	if !cfg.Enrols() || facts.ClonedFrom(cfg) != "" {
		return facts, nil
	}
	facts.Enrolment, err = state.ReadEnrolment(facts.Root)
	return facts, err
}

// warnEarly shows the warnings that no join will show, and returns the others. Refused settings reach no join, though a
// warning may name the cause. The service sees a --config file only as it is saved.
func (s Sources) warnEarly(warnings []string, err error, sink progress.Sink) []string {
	problems, refused := errors.AsType[fault.Problems](err)
	reported := settings.Texts(problems)

	var later []string
	for _, warning := range warnings {
		ofNamedFile := s.file != nil && slices.Contains(s.file.Warnings, warning)
		if !refused && !ofNamedFile {
			later = append(later, warning)
		} else if !slices.Contains(reported, warning) {
			sink.Warn("%s", warning)
		}
	}
	return later
}
