package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// Value is what one source says of one setting.
type Value struct {
	// Items has one item unless the setting is a list. An empty text means the default.
	Items []string
	// Source says where the value came from, for messages.
	Source string
	// Dir is what a relative path is relative to. Empty means the working directory.
	Dir string
	// Content says that Items holds a file's content, not its path.
	Content bool
	// Unreadable says that the file it names could not be read, which has been reported.
	Unreadable bool
}

// Text returns the value of a setting that is no list.
func (v Value) Text() string { return cmp.Or(v.Items...) }

// Layer is the settings from one source, or from several merged.
type Layer map[Name]Value

// Set stores a value, trimmed and, for a list, without empty items.
func (l Layer) Set(name Name, source string, items ...string) {
	if lookup(name).Shape == CommaList {
		items = strings.Split(strings.Join(items, ","), ",")
	}
	value := Value{Source: source}
	for _, item := range items {
		item = strings.TrimSpace(item)
		if item != "" {
			value.Items = append(value.Items, item)
		}
	}
	text := value.Text()
	value.Content = name == WGConfig && (strings.Contains(text, "\n") || strings.HasPrefix(text, "["))
	l[name] = value
}

// Get returns a setting's value, or else its default.
func (l Layer) Get(name Name) Value {
	if value := l[name]; len(value.Items) > 0 {
		return value
	}
	if d := lookup(name); d.Default != "" {
		return Value{Items: []string{d.Default}, Source: "default"}
	}
	return Value{}
}

// Has reports whether the setting has a value of its own.
func (l Layer) Has(name Name) bool { return len(l[name].Items) > 0 }

// Merge lays the stronger layers over the weaker, which come last. A list is
// replaced whole, and a setting and its -file twin count as one.
func Merge(layers ...Layer) Layer {
	merged := Layer{}
	for _, layer := range slices.Backward(layers) {
		for _, d := range OfWorker().All {
			if d.FileOf != "" && (layer.Has(d.Name) || layer.Has(d.FileOf)) {
				delete(merged, d.Name)
				delete(merged, d.FileOf)
			}
		}
		maps.Copy(merged, layer)
	}
	return merged
}

// FromEnvironment reads WGJOIN_* and the variables of k3s and the AWS SDK. An empty variable is unset.
func FromEnvironment(getenv func(string) string) Layer {
	own, borrowed := Layer{}, Layer{}
	for _, d := range OfWorker().All {
		read := func(layer Layer, variable string) {
			text := getenv(variable)
			switch {
			case variable == "" || strings.TrimSpace(text) == "":
			case d.IsList():
				layer.Set(d.Name, variable, strings.Fields(text)...)
			default:
				layer.Set(d.Name, variable, text)
			}
		}
		read(own, d.Name.Variable())
		read(borrowed, d.Also)
	}
	return Merge(own, borrowed)
}

// Input is what one call of wgjoin was given.
type Input struct {
	// Given holds the flags, laid over the environment.
	Given Layer
	// InstallExec is INSTALL_K3S_EXEC, which adds to k3s-arg.
	InstallExec string
	// Config is a file to read in place of /etc/wgjoin/config.yaml.
	Config string
	// Root is a prefix for wgjoin's and k3s's own files.
	Root  string
	Stdin *Stdin
}

// Stdin is standard input, which one setting at most may name with -.
type Stdin struct {
	Reader io.Reader
	used   bool
}

// Read returns the content of the file at path, or of standard input for -.
func (s *Stdin) Read(path string) ([]byte, error) {
	switch {
	case path != "-":
		return textfile.Read(path)
	case s == nil || s.Reader == nil:
		return nil, errors.New("standard input can be named only by a flag or variable; give a path")
	case s.used:
		return nil, errors.New("standard input is taken by another setting; give a path")
	}
	s.used = true
	return textfile.ReadAll(s.Reader)
}

// ErrUnreadable is the cause of a problem with a file that a setting names.
var ErrUnreadable = errors.New("cannot read")

// ReadFiles replaces each setting that names a file with that file's content.
// One that cannot be read is marked so, and is a problem.
func (l Layer) ReadFiles(stdin *Stdin) (problems fault.Problems) {
	for _, d := range OfWorker().All {
		value, target := l[d.Name], d.FileOf
		if d.Name == WGConfig {
			target = WGConfig
		}
		if target == "" || !l.Has(d.Name) || value.Content || value.Unreadable {
			continue
		}
		text, err := value.readFile(stdin, d.Name == WGConfig)
		if err != nil {
			problems.Add(string(d.Name), value.Source, err)
			value.Unreadable = true
			l[d.Name] = value
		} else if d.FileOf == "" || !l.Has(target) { // Both at once is for the caller to refuse.
			delete(l, d.Name)
			l[target] = Value{Items: []string{text}, Source: value.Source, Content: true}
		}
	}
	return problems
}

func (v Value) readFile(stdin *Stdin, showPath bool) (string, error) {
	path := v.Text()
	if err := textfile.CheckFilled(path); err != nil {
		return "", err
	}
	if path != "-" && !filepath.IsAbs(path) {
		path = filepath.Join(v.Dir, path)
	}
	data, err := stdin.Read(path)
	if err == nil {
		return textfile.Clean(data), nil
	}
	if path == "-" {
		return "", err
	}
	// A secret is sometimes given where its file belongs.
	name := "the file"
	if showPath && !strings.Contains(path, "=") || strings.HasPrefix(v.Text(), "/") {
		name = fmt.Sprintf("%.200q", path)
	}
	return "", fmt.Errorf("%w %s: %s", ErrUnreadable, name, err.Error())
}
