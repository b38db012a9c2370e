package textfile

import (
	"iter"

	"go.yaml.in/yaml/v3"
)

// IsNull reports whether a node is YAML's null, which is also the value of a key that was given none.
func IsNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Tag == "!!null"
}

// Pairs yields a mapping's keys and values in order, with aliases followed. A key that is given twice comes twice.
func Pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i+1 < len(mapping.Content); i += 2 {
			key := followAlias(mapping.Content[i])
			value := followAlias(mapping.Content[i+1])
			if !yield(key, value) {
				return
			}
		}
	}
}

// Items reads a node as a list. It returns a sequence's items with aliases followed, nothing for null, and any other
// node as the only item.
func Items(node *yaml.Node) []*yaml.Node {
	if IsNull(node) {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}

	items := make([]*yaml.Node, len(node.Content))
	for i, item := range node.Content {
		items[i] = followAlias(item)
	}
	return items
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
