package autoscaler

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

// readJSON reads what AWS's CLI and kubectl print, also where several outputs follow each other.
func readJSON(text string) fields {
	var t tree
	if textfile.Marks(text) > textfile.MaxMarks { // JSON has YAML's marks, and they cost as much.
		return nil
	}
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var document any
		if decoder.Decode(&document) != nil {
			return t.found
		}
		t.walk(document, "", "")
	}
}

// readYAML reads Secrets, and the CLI's --output yaml.
func readYAML(text string) fields {
	var t tree
	documents, _ := textfile.ParseYAML(text) // Text that is not YAML has no documents.
	for _, document := range documents {
		t.walk(plain(document), "", "")
	}
	return t.found
}

var secretKind = regexp.MustCompile(`(?im)^\s*kind:\s*["']?Secret\b`)

// brokenSecret says why a Secret could not be read, if text is one.
func brokenSecret(text string) error {
	if !secretKind.MatchString(text) {
		return nil
	}
	if _, err := textfile.ParseYAML(text); err != nil {
		return fmt.Errorf("holds a Secret that is %w", err)
	}
	return nil
}

// plain returns a node in the types that encoding/json uses, with each scalar as it is written.
func plain(node *yaml.Node) any {
	switch node.Kind {
	case yaml.MappingNode:
		object := map[string]any{}
		for key, value := range textfile.Pairs(node) {
			name := key.Value
			if _, twice := object[name]; twice { // Both values count, and a name is known by its end.
				name = fmt.Sprint(len(object), " ", name)
			}
			object[name] = plain(value)
		}
		return object
	case yaml.SequenceNode:
		var list []any
		for _, item := range textfile.Items(node) {
			list = append(list, plain(item))
		}
		return list
	}
	return node.Value
}

// tree collects keys at any depth, since each command wraps them in objects of its own.
type tree struct {
	found   fields
	entries int
	files   int
}

// maxFiles bounds the work on values that are files.
const maxFiles = 20

// walk takes the key under which value stands, and the name of the Secret or user that it belongs to.
func (t *tree) walk(value any, key, owner string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			t.walk(item, key, owner)
		}
	case map[string]any:
		metadata, _ := value["metadata"].(map[string]any)
		name, _ := metadata["name"].(string)
		user, _ := value["UserName"].(string)
		owner = cmp.Or(name, user, owner)
		var own fields
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if text, ok := value[name].(string); ok {
				own = append(own, t.read(name, text, strings.EqualFold(key, "data"))...)
			} else {
				t.walk(value[name], name, owner)
			}
		}
		t.keep(own, owner)
	}
}

func (t *tree) read(name, text string, encoded bool) (found fields) {
	if encoded {
		text = decoded(text)
	}
	if h := halfNamed(name); h != "" {
		found.add(h, text, "")
	} else if encoded && namedValue.MatchString(text) && t.files < maxFiles { // kubectl create secret --from-file
		t.files++
		return readAny(textfile.Clean([]byte(text)), readProfiles, readShell)
	}
	return found
}

func (t *tree) keep(own fields, owner string) {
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

var printable = regexp.MustCompile(`^[\s -~]+$`)

// decoded returns a value of a Secret's data. People also put a key there as it is. That is
// valid base64 too, but of bytes that are no text.
func decoded(value string) string {
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(value), ""))
	if err != nil || !printable.Match(data) {
		return value
	}
	return string(data)
}
