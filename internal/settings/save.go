package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

const heading = "# Made by wgjoin. After a change here, run: "

// MadeByUs reports whether Update began this config file, so that it is wgjoin's to remove.
func MadeByUs(file []byte) bool { return bytes.HasPrefix(file, []byte(heading)) }

// Update returns the config file old with layer's settings put in. The file's form,
// comments and other settings stay; if it says the same already, so does every byte.
func (t Table) Update(old []byte, layer Layer) ([]byte, error) {
	before := t.ParseFile(old, "", "")
	changed := t.differing(layer, before.Layer)
	if len(changed) == 0 {
		return old, nil
	}
	data, err := t.rewrite(old, changed)
	if err != nil {
		return nil, err
	}
	// The service reads this at every boot, so nothing is saved that it would refuse or overlook.
	after := t.ParseFile(data, "", "")
	if len(after.Problems) > len(before.Problems) {
		return nil, fmt.Errorf("with these settings in it, the config file could not be read: %s",
			after.Problems[len(after.Problems)-1].Message)
	}
	for name := range changed {
		if _, found := after.Layer[name]; !found {
			return nil, errors.New("the config file starts as a script or as cloud-init's, " +
				"so settings in it would be ignored; remove its first line, or the file")
		}
	}
	return data, nil
}

// differing returns the settings of layer that are to be saved and that are missing or different in have.
func (t Table) differing(layer, have Layer) Layer {
	changed := Layer{}
	for _, d := range t.All {
		if value, given := layer[d.Name]; given && !d.Unsaved {
			if current, set := have[d.Name]; !set || !slices.Equal(tidy(current.Items), tidy(value.Items)) {
				changed[d.Name] = value
			}
		}
	}
	return changed
}

var commentLine = regexp.MustCompile(`(?m)#.*$`)

func (t Table) rewrite(old []byte, changed Layer) ([]byte, error) {
	text := textfile.Clean(old)
	documents, err := textfile.ParseYAML(text)
	if err != nil || len(documents) > 1 || len(documents) == 1 && documents[0].Kind != yaml.MappingNode {
		return nil, errors.New("the config file is not one plain YAML document, " +
			"so nothing can be saved in it; rewrite or remove it")
	}
	var out bytes.Buffer
	var document yaml.Node
	if len(documents) == 0 { // It may have comments, and a null that templates write for no settings.
		out.WriteString(cmp.Or(strings.Join(commentLine.FindAllString(text, -1), "\n"), heading+t.command) + "\n\n")
		document = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	} else if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return nil, err
	}
	mapping := document.Content[0]
	if nested := findSection(mapping); nested != nil {
		mapping = nested
	}
	mapping.Kind, mapping.Tag, mapping.Value = yaml.MappingNode, "", ""
	for _, d := range t.All {
		if value, ok := changed[d.Name]; ok {
			put(mapping, d, tidy(value.Items))
		}
		if i := indexOf(mapping, d.Name); i >= 0 && d.FileOf != "" && changed.Has(d.FileOf) {
			mapping.Content = slices.Delete(mapping.Content, i, i+2)
		}
	}
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(&document), encoder.Close())
	return out.Bytes(), err
}

// tidy trims each line, which lets a wg-quick file be saved as a readable block.
func tidy(items []string) []string {
	tidied := make([]string, len(items))
	for i, item := range items {
		lines := strings.Split(strings.TrimSpace(strings.ToValidUTF8(item, "?")), "\n")
		for j := range lines {
			lines[j] = strings.TrimSpace(lines[j])
		}
		tidied[i] = strings.Join(lines, "\n")
	}
	return tidied
}

func put(mapping *yaml.Node, d Definition, items []string) {
	value := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range items {
		value.Content = append(value.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: item})
	}
	text := strings.Join(items, "")
	switch {
	case (d.Shape == Bool || d.Shape == Number) && text != "":
		value = &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	case !d.IsList(), d.Whole && len(items) < 2:
		value = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	}
	if i := indexOf(mapping, d.Name); i >= 0 {
		value.Anchor, value.LineComment = mapping.Content[i+1].Anchor, mapping.Content[i+1].LineComment
		mapping.Content[i+1] = value
		return
	}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: string(d.Name)}, value)
}

func indexOf(mapping *yaml.Node, name Name) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if keyName(mapping.Content[i]) == name {
			return i
		}
	}
	return -1
}
