package textfile

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The YAML library's own limit on aliases cannot stand in for these. It counts nodes and not their text, and applies
// only when decoding into Go values, which compares each key with every other: 49,000 keys take over ten seconds.
const (
	// MaxMarks bounds the parser's memory before it starts: each node needs a mark, and takes some 200 bytes.
	MaxMarks = 50_000
	marks    = "-:,?[{"
	// maxNodes is out of reach without aliases, since a mark makes at most a collection, a key and a value.
	maxNodes = 3*MaxMarks + 1
)

var (
	quoted     = regexp.MustCompile(`anchor '.*'`)
	errMarks   = fmt.Errorf("past the limit of %d YAML marks (%s); move the bulk out of it", MaxMarks, marks)
	errAliases = errors.New("its YAML aliases expand past the limit of 1 MiB; write the values out")
)

// ParseYAML returns the top node of each document that is not empty. Even
// with its aliases followed, the result is bounded. The error repeats nothing of the text.
func ParseYAML(text string) ([]*yaml.Node, error) {
	if len(text) > MaxSize {
		return nil, ErrTooLarge
	}
	if Marks(text) > MaxMarks {
		return nil, errMarks
	}
	documents, err := decode(text)
	if err == nil && !fits(documents) {
		return nil, errAliases
	}
	return documents, err
}

// Marks counts the characters that can begin a node, which says what parsing text may cost.
func Marks(text string) (count int) {
	for _, mark := range marks {
		count += strings.Count(text, string(mark))
	}
	return count
}

// fits walks the documents as a reader that follows every alias would, and gives up at a limit.
func fits(documents []*yaml.Node) bool {
	size, nodes := 0, len(documents)
	for pending := slices.Clone(documents); len(pending) > 0; {
		node := follow(pending[len(pending)-1])
		size, nodes = size+len(node.Value), nodes+len(node.Content)
		if size > MaxSize || nodes > maxNodes {
			return false
		}
		pending = append(pending[:len(pending)-1], node.Content...)
	}
	return true
}

func decode(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil && strings.Contains("\n"+text, "\n```") {
			return nil, errors.New("not valid YAML, since it has the ``` lines of Markdown; remove them")
		}
		if err != nil {
			message := quoted.ReplaceAllString(strings.TrimPrefix(err.Error(), "yaml: "), "anchor")
			return nil, fmt.Errorf("not valid YAML (%s); indent with spaces, "+
				"and quote values that start with punctuation", message)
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
