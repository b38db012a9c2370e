package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// briefIMDS is how long IMDS gets when the settings are known to be wrong already.
const briefIMDS = 2 * time.Second

// sources is where settings come from. What the caller named is read once, since
// it may be a pipe; the config file and user data are read anew by each load.
type sources struct {
	root     root
	given    settings.Layer
	exec     string
	file     *settings.Document // from --config
	filePath string
	problems fault.Problems
	// remembered lies beneath all other sources.
	remembered settings.Layer
}

func openSources(in settings.Input) *sources {
	s := &sources{root: root(in.Root), given: settings.Merge(in.Given), exec: in.InstallExec, filePath: in.Config}
	s.problems = s.given.ReadFiles(in.Stdin)
	if in.Config != "" {
		data, err := in.Stdin.Read(in.Config)
		if err != nil {
			s.problems.Add("config", "", fmt.Errorf("cannot read %s: %w", in.Config, err))
		}
		document := settings.OfWorker().ParseFile(data, in.Config, filepath.Dir(in.Config))
		s.file = &document
	}
	return s
}

func (s *sources) readFile() settings.Document {
	if s.file != nil {
		return *s.file
	}
	path := s.root.at(configFile)
	data, err := textfile.Read(path)
	document := settings.OfWorker().ParseFile(data, path, filepath.Dir(path))
	// A dry run need not be root, and says what that costs.
	if !errors.Is(err, fs.ErrNotExist) && (!errors.Is(err, fs.ErrPermission) || os.Geteuid() == 0) {
		document.Problems.Add(path, "", err)
	}
	return document
}

// resolve checks the settings that the documents, strongest first, give beneath the flags and environment.
func (s *sources) resolve(documents ...settings.Document) (*config, fault.Problems) {
	problems := slices.Clone(s.problems)
	layers := []settings.Layer{s.given}
	for _, document := range documents {
		layers, problems = append(layers, document.Layer), append(problems, document.Problems...)
	}
	layer := settings.Merge(append(layers, s.remembered)...)
	problems = append(problems, layer.ReadFiles(nil)...)
	cfg, more := parseConfig(layer, strings.Fields(s.exec))
	return cfg, append(problems, more...)
}

// load resolves every source, user data included. IMDS gets until limit says, given the settings so far.
func (s *sources) load(ctx context.Context, limit func(*config) time.Duration, sink progress.Sink) (*config, fault.Problems, error) {
	file := s.readFile()
	cfg, problems := s.resolve(file)
	if !cfg.asksIMDS() {
		return cfg, problems, nil
	}
	wait := limit(cfg)
	if len(problems) > 0 {
		wait = min(wait, briefIMDS)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	instance, err := imds.Read(ctx, cfg.imdsEndpoint, sink.Waiting)
	if err != nil && len(problems) > 0 {
		return nil, nil, problems
	} else if err != nil {
		return nil, nil, err
	}

	userData := settings.ParseUserData(instance.UserData)
	if value, set := userData.Layer[settings.IMDSEndpoint]; set {
		userData.Problems.Add(string(settings.IMDSEndpoint), value.Source,
			errors.New("has no effect in user data, which is read through it; set it in "+configFile))
	}
	if len(userData.Layer) > 0 || len(userData.Problems) > 0 {
		cfg, problems = s.resolve(file, userData)
	}
	if cfg.cloud != settings.CloudNone {
		cfg.instance, cfg.ownsUserData = &instance, userData.Alone
	}
	return cfg, problems, nil
}

// updatedFile returns the config file as `up` saves it: with what came from flags and
// environment, or from --config in the old file's place. Files that those name are saved
// by content, because the service needs them at every boot and they seldom stay where they were.
func (s *sources) updatedFile(cfg *config) ([]byte, error) {
	path := s.root.at(configFile)
	old, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	own := maps.Clone(s.given)
	if s.file != nil && !disk.SameFile(s.filePath, path) {
		own, old = settings.Merge(s.given, s.file.Layer), nil
		_ = own.ReadFiles(nil) // resolve has reported any that cannot be read.
	}
	if len(cfg.savedK3sArgs) > 0 {
		own.Set(settings.K3sArg, "", cfg.savedK3sArgs...)
	}
	data, err := settings.OfWorker().Update(old, own)
	if err != nil {
		return nil, &fault.Error{Kind: fault.Invalid, What: path + ": " + err.Error()}
	}
	return data, nil
}
