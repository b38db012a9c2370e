package settings

import (
	"maps"
	"slices"
	"strings"
)

// Value is what one source says of one setting.
type Value struct {
	// Items has one item unless the setting is a list. No item means the default.
	Items []string
	// Source says where the value came from, for messages.
	Source string
	// Dir is the folder that a relative path starts from. Empty means the working directory.
	Dir string
	// Content says that Items holds a file's content, not its path.
	Content bool
	// Unreadable says that the value names a file that could not be read. That problem has been reported.
	Unreadable bool
}

// Text returns the value of a setting that is not a list.
func (v Value) Text() string {
	if len(v.Items) == 0 {
		return ""
	}
	return v.Items[0]
}

// Layer is the settings from one source, or from several merged.
type Layer map[Name]Value

// Set stores a value. It trims each item, and leaves out the empty ones.
func (l Layer) Set(name Name, source string, items ...string) {
	l[name] = newValue(name, source, items)
}

func newValue(name Name, source string, items []string) Value {
	if definitionOf(name).Shape == CommaList {
		items = strings.Split(strings.Join(items, ","), ",")
	}

	value := Value{Source: source}
	for _, item := range items {
		if trimmed := strings.TrimSpace(item); trimmed != "" {
			value.Items = append(value.Items, trimmed)
		}
	}
	value.Content = name == WGConfig && isWGQuickText(value.Text())
	return value
}

// isWGQuickText tells the text of a wg-quick file from its path.
func isWGQuickText(text string) bool {
	return strings.Contains(text, "\n") || strings.HasPrefix(text, "[")
}

// Get returns a setting's value, or else its default.
func (l Layer) Get(name Name) Value {
	if l.Has(name) {
		return l[name]
	}
	if d := definitionOf(name); d.Default != "" {
		return Value{Items: []string{d.Default}, Source: "default"}
	}
	return Value{}
}

// Has reports whether the setting has a value other than its default.
func (l Layer) Has(name Name) bool {
	return len(l[name].Items) > 0
}

// Merge lays layers over each other. The strongest comes first. A list is replaced whole, and a setting and its -file
// form, such as token and token-file, count as one.
func Merge(layers ...Layer) Layer {
	merged := Layer{}
	for _, layer := range slices.Backward(layers) {
		for name := range layer {
			if layer.Has(name) {
				delete(merged, alternativeOf(name))
			}
		}
		maps.Copy(merged, layer)
	}
	return merged
}
