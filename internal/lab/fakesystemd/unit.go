package fakesystemd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const unitDir = "/etc/systemd/system"

// file is a unit file or a drop-in, as it was when it was read.
type file struct {
	path, text string
	modified   int64
}

// readFiles returns a unit's file and then its drop-ins. Without the file, the drop-ins do not count.
func readFiles(name string) (files []file, err error) {
	path := filepath.Join(unitDir, name)
	dropIns, err := filepath.Glob(path + ".d/*.conf")
	if err != nil {
		return nil, err
	}
	for i, path := range append([]string{path}, dropIns...) {
		info, statErr := os.Stat(path)
		text, readErr := os.ReadFile(path)
		err := errors.Join(statErr, readErr)
		switch {
		case err == nil:
			files = append(files, file{path, string(text), info.ModTime().UnixNano()})
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		case i == 0:
			return nil, nil
		}
	}
	return files, nil
}

type restartRule string

const (
	never     restartRule = "no"
	onFailure restartRule = "on-failure"
	always    restartRule = "always"
)

// unit is what a service's files say. One with no files was not found.
type unit struct {
	files        []file
	notifies     bool
	restart      restartRule
	restartDelay time.Duration

	commands, envFiles, unset, conditions, wantedBy []string
}

func (u unit) found() bool { return len(u.files) > 0 }

// ignored are the directives that only matter to a boot, to resources or to logs, and those of the watchdog.
var ignored = strings.Fields(`
	Unit.Description Unit.Documentation Unit.DefaultDependencies Unit.Conflicts Unit.Before Unit.After
	Unit.StartLimitIntervalSec Service.TimeoutStartSec Service.WatchdogSec Service.KillMode Service.Delegate
	Service.TasksMax Service.LimitNOFILE Service.LimitNPROC Service.LimitCORE Service.OOMScoreAdjust Service.Nice
	Service.StandardOutput Service.SyslogIdentifier`)

// parseUnit returns what it understood beside the error, so that a test fails without waiting for a missing service.
func parseUnit(name string, files []file) (unit, error) {
	var errs []error
	u := unit{files: files, restart: never, restartDelay: 100 * time.Millisecond}
	for _, f := range files {
		section := ""
		for _, line := range significantLines(f.text) {
			if line[0] == '[' {
				section = strings.Trim(line, "[]")
				continue
			}
			key, value, _ := strings.Cut(line, "=")
			value = strings.ReplaceAll(value, "%N", strings.TrimSuffix(name, ".service"))
			if !u.set(section+"."+key, value) {
				errs = append(errs, fmt.Errorf("%s: the stand-in does not know [%s] %s", f.path, section, line))
			}
		}
	}
	if u.found() && len(u.commands) != 1 {
		return unit{}, fmt.Errorf("%s has %d commands, and needs one", name, len(u.commands))
	}
	return u, errors.Join(errs...)
}

func significantLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' && line[0] != ';' {
			lines = append(lines, line)
		}
	}
	return lines
}

// set reports whether it understood the directive.
func (u *unit) set(key, value string) bool {
	// An empty value empties a list, which is how a drop-in replaces the command.
	add := func(list *[]string, items ...string) bool {
		*list = append(*list, items...)
		if value == "" {
			*list = nil
		}
		return !strings.ContainsAny(value, `%"'\`)
	}
	switch key {
	case "Unit.ConditionPathExists":
		return add(&u.conditions, value) && (value == "" || filepath.IsAbs(value))
	case "Service.ExecStart":
		return add(&u.commands, value)
	case "Service.EnvironmentFile":
		return add(&u.envFiles, value)
	case "Service.UnsetEnvironment":
		return add(&u.unset, strings.Fields(value)...)
	case "Install.WantedBy":
		return add(&u.wantedBy, strings.Fields(value)...)
	case "Service.Type":
		u.notifies = value == "notify"
		return u.notifies || value == "simple"
	case "Service.Restart":
		u.restart = restartRule(value)
		return u.restart == never || u.restart == onFailure || u.restart == always
	case "Service.RestartSec":
		var err error
		u.restartDelay, err = time.ParseDuration(strings.TrimSuffix(value, "s") + "s")
		return err == nil
	}
	return slices.Contains(ignored, key)
}
