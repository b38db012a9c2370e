// Package k3s reads and clears what k3s itself keeps on a machine: its
// config files, its credentials, and its containers and pod network.
package k3s

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

// Where k3s looks unless told otherwise.
const (
	DefaultConfig  = "/etc/rancher/k3s/config.yaml"
	DefaultDataDir = "/var/lib/rancher/k3s"
	KubeletDir     = "/var/lib/kubelet"
)

// Setting is a flag that one of k3s's config files sets.
type Setting struct {
	Flag
	File string
	// Appends says that its key ends in +, so that it discards nothing from earlier files.
	Appends bool
}

// FlagsOf returns the flags that settings set.
func FlagsOf(settings []Setting) (flags []Flag) {
	for _, setting := range settings {
		flags = append(flags, setting.Flag)
	}
	return flags
}

// ReadConfig merges the file at path and those in path.d as k3s does:
// a later key replaces an earlier one, unless it ends in +. The files in except are left out.
func ReadConfig(path string, except ...string) (settings []Setting, _ error) {
	files := []string{path}
	entries, err := os.ReadDir(path + ".d")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if ext := strings.ToLower(filepath.Ext(entry.Name())); !entry.IsDir() && (ext == ".yaml" || ext == ".yml") {
			files = append(files, filepath.Join(path+".d", entry.Name()))
		}
	}
	for _, file := range files {
		data, err := textfile.Read(file)
		if errors.Is(err, fs.ErrNotExist) || slices.Contains(except, file) {
			continue
		}
		if err == nil {
			settings, err = MergeConfig(settings, file, data)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return settings, nil
}

// textOf returns the value that k3s gives the flag. It reads YAML 1.1, where a plain yes, no, on or off is a boolean.
func textOf(item *yaml.Node) string {
	var on bool
	if item.Style == 0 && item.Decode(&on) == nil && !textfile.IsNull(item) {
		return strconv.FormatBool(on)
	}
	return item.Value
}

// listFlags are those, beside the ones for a part's arguments, that other files may have items for too.
var listFlags = []FlagName{FlagTLSSAN, FlagNodeLabel, FlagNodeTaint, "disable"}

// ConfigOf returns a config file that sets these flags, and adds to the lists of earlier files.
func ConfigOf(flags []Flag) ([]byte, error) {
	values := map[FlagName][]string{}
	for _, flag := range flags {
		if flag.Bare {
			flag.Value = "true"
		}
		values[flag.Name] = append(values[flag.Name], flag.Value)
	}
	keys := map[FlagName]yaml.Node{}
	for name, items := range values {
		var node yaml.Node
		err := node.Encode(items[0]) // k3s reads some keys, such as data-dir, in a way that knows no list.
		if len(items) > 1 || slices.Contains(listFlags, name) || strings.HasSuffix(string(name), "-arg") {
			name, err = name+"+", node.Encode(items)
		}
		keys[name] = node
		if err != nil {
			return nil, err
		}
	}
	return yaml.Marshal(keys)
}

// MergeConfig lays one more file over the settings so far.
func MergeConfig(settings []Setting, file string, data []byte) ([]Setting, error) {
	documents, err := textfile.ParseYAML(textfile.Clean(data))
	if err != nil || len(documents) == 0 {
		return settings, err
	}
	if documents[0].Kind != yaml.MappingNode {
		return nil, errors.New("not a YAML mapping, so k3s would not start; write key: value lines")
	}
	replacedAt := map[FlagName]int{}
	for key, value := range textfile.Pairs(documents[0]) {
		text, appends := strings.CutSuffix(key.Value, "+")
		name := FlagName(text)
		if !appends {
			replacedAt[name] = len(settings)
		}
		for _, item := range textfile.Items(value) {
			settings = append(settings, Setting{Flag{Name: name, Value: textOf(item)}, file, appends})
		}
	}
	var kept []Setting
	for i, setting := range settings {
		if i >= replacedAt[setting.Name] {
			kept = append(kept, setting)
		}
	}
	return kept, nil
}
