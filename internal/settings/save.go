package settings

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

// heading starts a config file that Update has created. The command that reads the file follows it.
const heading = "# Made by wgjoin. After a change here, run: "

// MadeByUs reports whether Update created this config file, so that wgjoin may remove it.
func MadeByUs(file []byte) bool {
	return bytes.HasPrefix(file, []byte(heading))
}

// Update returns the config file old with layer's settings put in. The file's form, comments and other settings stay.
// If the file has those settings already, every byte of it stays.
func (t Table) Update(old []byte, layer Layer) ([]byte, error) {
	before := t.ParseFile(old, "", "")
	changes := t.unsavedChanges(layer, before.Layer)
	if len(changes) == 0 {
		return old, nil
	}

	updated, err := t.rewrite(textfile.Clean(old), changes)
	if err != nil {
		return nil, err
	}
	if err := checkReadsBack(before, t.ParseFile(updated, "", ""), changes); err != nil {
		return nil, err
	}
	return updated, nil
}

// unsavedChanges returns the settings of layer that belong in the config file, and are missing or different in saved.
func (t Table) unsavedChanges(layer, saved Layer) Layer {
	changes := Layer{}
	for _, d := range t.All {
		value, given := layer[d.Name]
		if !given || d.Unsaved {
			continue
		}
		savedValue, isSaved := saved[d.Name]
		if !isSaved || !slices.Equal(normalise(savedValue.Items), normalise(value.Items)) {
			changes[d.Name] = value
		}
	}
	return changes
}

// checkReadsBack fails if the service, which reads the file at every boot, would refuse or overlook the changes.
func checkReadsBack(before, after Document, changes Layer) error {
	if len(after.Problems) > len(before.Problems) {
		last := after.Problems[len(after.Problems)-1]
		return fmt.Errorf("with these settings in it, the config file could not be read: %s", last.Message)
	}
	for name := range changes {
		if _, found := after.Layer[name]; !found {
			return errors.New("the config file starts as a script or as cloud-init's, " +
				"so settings in it would be ignored; remove its first line, or the file")
		}
	}
	return nil
}

// rewrite returns the text of a config file with the changes made.
func (t Table) rewrite(text string, changes Layer) ([]byte, error) {
	documents, err := textfile.ParseYAML(text)
	isEmpty := len(documents) == 0
	isOneMapping := len(documents) == 1 && documents[0].Kind == yaml.MappingNode
	if err != nil || !isEmpty && !isOneMapping {
		return nil, errors.New("the config file is not one plain YAML document, " +
			"so nothing can be saved in it; rewrite or remove it")
	}

	var out bytes.Buffer
	document := yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	if isEmpty {
		out.WriteString(t.preamble(text) + "\n\n")
	} else {
		// ParseYAML leaves out the document's own node, which holds the comments at its start and end.
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			return nil, err
		}
	}
	t.applyChanges(settingsMapping(document.Content[0]), changes)

	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(&document); err != nil {
		return nil, err
	}
	if err := encoder.Close(); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

// preamble returns the first lines for a file that has no settings yet: its own comments, or else wgjoin's heading.
// Such a file may also have the null that templates write for no settings, which is dropped.
func (t Table) preamble(text string) string {
	var comments []string
	for line := range strings.SplitSeq(text, "\n") {
		if start := strings.Index(line, "#"); start >= 0 {
			comments = append(comments, line[start:])
		}
	}
	if len(comments) == 0 {
		return heading + t.command
	}
	return strings.Join(comments, "\n")
}

// settingsMapping returns the mapping in which settings belong: the wgjoin: section, or else the top level.
func settingsMapping(top *yaml.Node) *yaml.Node {
	mapping := findSection(top)
	if mapping == nil {
		mapping = top
	}

	// A section without settings is a null, and becomes a mapping.
	mapping.Kind = yaml.MappingNode
	mapping.Tag = ""
	mapping.Value = ""
	return mapping
}

func (t Table) applyChanges(mapping *yaml.Node, changes Layer) {
	for _, d := range t.All {
		if value, changed := changes[d.Name]; changed {
			setKey(mapping, d.Name, valueNode(d, normalise(value.Items)))
		}
		// A token replaces a token-file.
		if d.FileOf != "" && changes.Has(d.FileOf) {
			deleteKey(mapping, d.Name)
		}
	}
}

// normalise makes each item valid UTF-8, and trims each of its lines. YAML can then write a wg-quick file as a readable
// block.
func normalise(items []string) []string {
	normalised := make([]string, len(items))
	for i, item := range items {
		text := strings.TrimSpace(strings.ToValidUTF8(item, "?"))
		lines := strings.Split(text, "\n")
		for j, line := range lines {
			lines[j] = strings.TrimSpace(line)
		}
		normalised[i] = strings.Join(lines, "\n")
	}
	return normalised
}

// valueNode returns the YAML for a setting's value.
func valueNode(d Definition, items []string) *yaml.Node {
	if d.IsList() {
		sequence := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range items {
			sequence.Content = append(sequence.Content, stringNode(item))
		}
		return sequence
	}

	text := strings.Join(items, "")
	if (d.Shape == Bool || d.Shape == Number) && text != "" {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	}
	return stringNode(text)
}

// stringNode returns a scalar that is written in quotes if it would otherwise be read as a number, a boolean or null.
func stringNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// setKey gives a key its value. A value that it replaces passes its anchor and its comment on.
func setKey(mapping *yaml.Node, name Name, value *yaml.Node) {
	i := indexOfKey(mapping, name)
	if i < 0 {
		key := &yaml.Node{Kind: yaml.ScalarNode, Value: string(name)}
		mapping.Content = append(mapping.Content, key, value)
		return
	}

	old := mapping.Content[i+1]
	value.Anchor = old.Anchor
	value.LineComment = old.LineComment
	mapping.Content[i+1] = value
}

func deleteKey(mapping *yaml.Node, name Name) {
	if i := indexOfKey(mapping, name); i >= 0 {
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	}
}

// indexOfKey returns a key's index in mapping.Content, where the key's value follows it, or -1.
func indexOfKey(mapping *yaml.Node, name Name) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if nameOf(mapping.Content[i]) == name {
			return i
		}
	}
	return -1
}
