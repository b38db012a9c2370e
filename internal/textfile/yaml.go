package textfile

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var quoted = regexp.MustCompile(`anchor '.*'`)

// ParseYAML returns the top node of each document that is not empty. Aliases
// are not expanded, so the cost is linear. The error repeats nothing of the text.
func ParseYAML(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			message := quoted.ReplaceAllString(strings.TrimPrefix(err.Error(), "yaml: "), "anchor")
			return nil, fmt.Errorf("not valid YAML (%s); indent with spaces, and quote values that start with punctuation", message)
		}
		if top := document.Content[0]; !IsNull(top) {
			documents = append(documents, top)
		}
	}
}

// IsNull reports whether a key was given no value.
func IsNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// Pairs yields a mapping's keys and values.
func Pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i+1 < len(mapping.Content); i += 2 {
			if !yield(follow(mapping.Content[i]), follow(mapping.Content[i+1])) {
				return
			}
		}
	}
}

// Items returns a sequence's items, nothing for null, and any other node by itself.
func Items(node *yaml.Node) []*yaml.Node {
	if IsNull(node) {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}
	items := make([]*yaml.Node, len(node.Content))
	for i, item := range node.Content {
		items[i] = follow(item)
	}
	return items
}

func follow(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
