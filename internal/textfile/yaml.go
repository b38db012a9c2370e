package textfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The YAML library's own limit on aliases cannot replace these limits. It counts nodes and not their text, and applies
// only when decoding into Go values, which compares each key with every other: 49,000 keys take over ten seconds.
const (
	// marks are the punctuation marks that can begin a YAML node.
	marks = "-:,?[{"
	// MaxMarks bounds the parser's memory before it starts: each node needs a mark, and takes some 200 bytes.
	MaxMarks = 50_000
	// maxNodes can be reached only through aliases, since one mark makes at most a collection, a key and a value.
	maxNodes = 3*MaxMarks + 1
)

var (
	errTooManyMarks = fmt.Errorf("past the limit of %d YAML marks (%s); move the bulk out of it", MaxMarks, marks)
	errAliases      = errors.New("its YAML aliases expand past the limit of 1 MiB; write the values out")
	errMarkdown     = errors.New("not valid YAML, since it has the ``` lines of Markdown; remove them")
)

// ParseYAML returns the top node of each document that is not empty. The result is bounded even with its aliases
// followed. The error repeats nothing of the text, which may hold secrets.
func ParseYAML(text string) ([]*yaml.Node, error) {
	if len(text) > MaxSize {
		return nil, ErrTooLarge
	}
	if Marks(text) > MaxMarks {
		return nil, errTooManyMarks
	}

	documents, err := decodeDocuments(text)
	if err != nil {
		return nil, err
	}
	if !expandsWithinLimits(documents) {
		return nil, errAliases
	}
	return documents, nil
}

// Marks counts the punctuation marks that can begin a YAML node. The count bounds what parsing the text may cost.
func Marks(text string) int {
	count := 0
	for _, mark := range marks {
		count += strings.Count(text, string(mark))
	}
	return count
}

func decodeDocuments(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, explainSyntaxError(text, err)
		}

		if top := document.Content[0]; !IsNull(top) {
			documents = append(documents, top)
		}
	}
}

// anchorName is the one place where the parser's errors quote the text. A secret that starts with * would show there.
var anchorName = regexp.MustCompile(`anchor '.*'`)

func explainSyntaxError(text string, err error) error {
	if strings.HasPrefix(text, "```") || strings.Contains(text, "\n```") {
		return errMarkdown
	}
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	message = anchorName.ReplaceAllString(message, "anchor")
	return fmt.Errorf("not valid YAML (%s); indent with spaces, and quote values that start with punctuation", message)
}

// expandsWithinLimits walks the documents as a reader that follows every alias would, and gives up at a limit.
func expandsWithinLimits(documents []*yaml.Node) bool {
	size := 0
	nodes := len(documents)
	stack := slices.Clone(documents)
	for len(stack) > 0 {
		node := followAlias(stack[len(stack)-1])
		stack = stack[:len(stack)-1]

		size += len(node.Value)
		nodes += len(node.Content)
		if size > MaxSize || nodes > maxNodes {
			return false
		}
		stack = append(stack, node.Content...)
	}
	return true
}
