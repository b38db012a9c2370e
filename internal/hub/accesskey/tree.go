package accesskey

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

// maxFiles bounds the work on a Secret's values that are files.
const maxFiles = 20

// readJSON reads what AWS's CLI and kubectl print, also where several outputs follow each other. Each is then a YAML
// document, but for its spacing and one escape.
func readJSON(text string) fields {
	var documents bytes.Buffer
	decoder := json.NewDecoder(strings.NewReader(text))
	for documents.Len() <= textfile.MaxSize {
		var document json.RawMessage
		if decoder.Decode(&document) != nil || json.Compact(&documents, document) != nil {
			break
		}
		documents.WriteString("\n---\n")
	}
	return readYAML(strings.ReplaceAll(documents.String(), `\/`, "/"))
}

// readYAML reads Secrets, and the CLI's --output yaml.
func readYAML(text string) fields {
	documents, _ := textfile.ParseYAML(text) // Text that is not YAML has no documents.
	var t tree
	for _, document := range documents {
		t.walk(document, "", "")
	}
	return t.found
}

var secretKind = regexp.MustCompile(`(?im)^\s*kind:\s*["']?Secret\b`)

// checkSecretSyntax fails for a text that is meant as a Secret, and is no YAML.
func checkSecretSyntax(text string) error {
	if !secretKind.MatchString(text) {
		return nil
	}
	if _, err := textfile.ParseYAML(text); err != nil {
		return fmt.Errorf("holds a Secret that is %w", err)
	}
	return nil
}

// tree collects keys at any depth, since each command wraps them in objects of its own.
type tree struct {
	found fields
	// entries counts the mappings that have had fields, and files the values that were read as files.
	entries int
	files   int
}

// walk takes the key under which node stands, and the name of the Secret or user that node belongs to.
func (t *tree) walk(node *yaml.Node, key, owner string) {
	switch node.Kind {
	case yaml.SequenceNode:
		for _, item := range textfile.Items(node) {
			t.walk(item, key, owner)
		}
	case yaml.MappingNode:
		t.walkMapping(node, key, cmp.Or(ownerOf(node), owner))
	}
}

func (t *tree) walkMapping(mapping *yaml.Node, key, owner string) {
	var own fields
	for name, value := range textfile.Pairs(mapping) {
		switch {
		case value.Kind != yaml.ScalarNode:
			t.walk(value, name.Value, owner)
		case textfile.IsNull(value):
		case strings.EqualFold(key, "data"):
			own = append(own, t.readData(name.Value, decoded(value.Value))...)
		default:
			own.add(halfNamed(name.Value), value.Value, "")
		}
	}
	if len(own) == 0 {
		return
	}

	t.entries++
	place := fmt.Sprint("entry ", t.entries)
	if owner != "" {
		place += fmt.Sprintf(" %.64q", owner)
	}
	for _, f := range own {
		t.found.add(f.half, f.value, strings.TrimSpace(place+" "+f.place))
	}
}

// readData reads one value of a Secret's data, which `kubectl create secret --from-file` makes a whole file.
func (t *tree) readData(name, text string) fields {
	var found fields
	if h := halfNamed(name); h != "" {
		found.add(h, text, "")
	} else if t.files < maxFiles && namedValue.MatchString(text) {
		t.files++
		found = readAny(textfile.Clean([]byte(text)), readProfiles, readShell, readLines)
	}
	return found
}

// ownerOf returns the name of the Kubernetes object or the IAM user that a mapping is, or "".
func ownerOf(mapping *yaml.Node) string {
	return cmp.Or(child(child(mapping, "metadata"), "name").Value, child(mapping, "UserName").Value)
}

// child returns an empty node unless node is a mapping with this key.
func child(node *yaml.Node, key string) *yaml.Node {
	if node.Kind == yaml.MappingNode {
		for name, value := range textfile.Pairs(node) {
			if name.Value == key {
				return value
			}
		}
	}
	return &yaml.Node{}
}

var printable = regexp.MustCompile(`^[\s -~]+$`)

// decoded returns a value of a Secret's data. People also put a key there as it is. That is valid base64 too, but of
// bytes that are no text.
func decoded(value string) string {
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(value), ""))
	if err != nil || !printable.Match(data) {
		return value
	}
	return string(data)
}
