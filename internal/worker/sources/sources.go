// Package sources reads a worker's settings from flags, environment, config file
// and user data, and the facts from its cloud and its disk, and has package spec judge them.
package sources

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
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
	// Given is the flags and the environment.
	Given settings.Layer
	// Fallback lies beneath all other sources.
	Fallback settings.Layer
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
	if in.Config == "" {
		return s
	}

	data, err := in.Stdin.Read(in.Config)
	if err != nil {
		s.problems.Add("config", "", fmt.Errorf("cannot read %s: %w", in.Config, err))
	}
	s.file = new(settings.OfWorker().ParseFile(data, in.Config, filepath.Dir(in.Config)))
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
	layers := []settings.Layer{s.Given}
	problems := slices.Clone(s.problems)
	var warnings []string
	for _, document := range documents {
		layers = append(layers, document.Layer)
		problems = append(problems, document.Problems...)
		warnings = append(warnings, document.Warnings...)
	}
	layers = append(layers, s.Fallback)

	layer := settings.Merge(layers...)
	problems = append(problems, layer.ReadFiles(nil)...)
	cfg, invalid := spec.ParseSettings(layer, strings.Fields(s.in.InstallExec))
	cfg.SourceWarnings = warnings
	return cfg, append(problems, invalid...)
}

// Provider returns the cloud that the settings choose. It is cloud.None while the settings of the cloud are invalid.
func Provider(cfg spec.Settings) cloud.Provider {
	endpointIsSet := cfg.Layer.Has(settings.IMDSEndpoint)
	if endpointIsSet && cfg.IMDSEndpoint == "" {
		return cloud.None()
	}
	if cfg.Cloud == settings.CloudAWS {
		return aws.NewProvider(cfg.IMDSEndpoint)
	}
	if cfg.Cloud == settings.CloudAuto && (endpointIsSet || imds.OnEC2()) {
		return aws.NewProvider(cfg.IMDSEndpoint)
	}
	return cloud.None()
}

// Here asks the cloud briefly, if the settings can tell which.
func (s Sources) Here(ctx context.Context) spec.Here {
	ctx, cancel := context.WithTimeout(ctx, Brief)
	defer cancel()

	cfg, _ := s.Resolve(s.File())                   // The settings that are valid will do.
	instance, _ := Provider(cfg).Instance(ctx, nil) // With no answer there is no ID, which Doubt takes as unknown.
	last, _ := state.ReadLastJoin(s.Root)
	return spec.Here{InstanceID: instance.ID, JoinedAs: last.Node.InstanceID, Hardware: host.Hardware()}
}
