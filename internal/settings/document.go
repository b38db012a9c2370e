package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/settings/userdata"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

const (
	sectionKey   = "wgjoin"
	maxItems     = 500
	maxValueSize = 4096
)

// Document is a parsed config file or parsed user data.
type Document struct {
	Layer    Layer
	Problems fault.Problems
	// Shared says that it is user data with parts for other programs too.
	Shared bool
	// Alone says that it has a wgjoin: section and nothing else, so that it asks nothing of cloud-init.
	Alone bool
}

// ParseUserData reads the settings under a top-level wgjoin: key, and ignores everything else.
func ParseUserData(data []byte) Document { return OfWorker().parse(data, "user data", "/", false) }

// ParseFile also takes settings at the top level. Relative paths in it start from dir.
func (t Table) ParseFile(data []byte, source, dir string) Document {
	return t.parse(data, source, dir, true)
}

func (t Table) parse(data []byte, source, dir string, bareAllowed bool) Document {
	r := reader{Document: Document{Layer: Layer{}}, table: t, source: source}
	parts, err := userdata.Documents(data)
	r.Problems.Add(source, "", err)
	r.Shared = len(parts) == 0
	for _, part := range parts {
		r.Shared = r.Shared || part.Shared
		r.Alone = r.readPart(part.Text, bareAllowed && !part.Shared) && !part.Part
	}
	for name, value := range r.Layer {
		value.Dir = dir
		r.Layer[name] = value
	}
	return r.Document
}

type reader struct {
	Document
	table  Table
	source string
}

var (
	sectionLine = regexp.MustCompile(`(?im)^[ \t]*["']?wgjoin["']?[ \t]*:`)
	// section runs from a top-level wgjoin: to the next top-level key.
	section = regexp.MustCompile(`(?im)^["']?wgjoin["']?[ \t]*:.*(\n([ \t#].*)?$)*`)
)

func (r *reader) readPart(text string, bareAllowed bool) (alone bool) {
	if !bareAllowed && !strings.Contains(strings.ToLower(text), sectionKey) {
		return false
	}
	documents, err := textfile.ParseYAML(text)
	alone = len(documents) == 1 && len(documents[0].Content) == 2 && findSection(documents[0]) != nil
	if err != nil && !bareAllowed {
		// Other people's keys need not be YAML yet: cloud-init fills in templates first.
		if at := section.FindStringIndex(text); at != nil {
			padding := strings.Repeat("\n", strings.Count(text[:at[0]], "\n")) // It keeps the line numbers.
			documents, err = textfile.ParseYAML(padding + text[at[0]:at[1]])
		} else if !sectionLine.MatchString(text) {
			return false
		}
	}
	r.Problems.Add(r.source, "", err)
	for _, top := range documents {
		switch mapping := findSection(top); {
		case r.tooManyProblems():
		case mapping != nil:
			r.checkNeighbours(top)
			r.readMapping(mapping)
		case bareAllowed:
			r.readMapping(top)
		}
	}
	return alone
}

// tooManyProblems reports whether there are more problems than anybody will read.
func (r *reader) tooManyProblems() bool { return len(r.Problems) >= maxItems }

func findSection(top *yaml.Node) *yaml.Node {
	if top.Kind == yaml.MappingNode {
		for key, value := range textfile.Pairs(top) {
			if strings.EqualFold(key.Value, sectionKey) {
				return value
			}
		}
	}
	return nil
}

func (r *reader) checkNeighbours(top *yaml.Node) {
	sections := 0
	for key := range textfile.Pairs(top) {
		if r.tooManyProblems() {
			break
		}
		if _, known := r.table.lookup(keyName(key)); known {
			r.Problems.Add(key.Value, r.at(key), errors.New("stands beside wgjoin:, where it has no effect; indent it"))
		}
		if strings.EqualFold(key.Value, sectionKey) {
			if sections++; sections > 1 {
				r.Problems.Add(sectionKey, r.at(key), errors.New("is given twice; merge the two"))
			}
		}
	}
}

func keyName(key *yaml.Node) Name { return Name(strings.ToLower(strings.TrimSpace(key.Value))) }

func (r *reader) at(node *yaml.Node) string { return fmt.Sprintf("%s, line %d", r.source, node.Line) }

func (r *reader) readMapping(mapping *yaml.Node) {
	if mapping.Kind != yaml.MappingNode {
		if !textfile.IsNull(mapping) {
			r.Problems.Add(sectionKey, r.at(mapping),
				errors.New("expected settings as `name: value` lines, with a space after each colon"))
		}
		return
	}
	layer := Layer{}
	for key, value := range textfile.Pairs(mapping) {
		if r.tooManyProblems() {
			break
		}
		name := keyName(key)
		d, known := r.table.lookup(name)
		if !known {
			r.unknown(key)
			continue
		}
		items, err := readValue(d, value)
		if _, twice := layer[name]; twice {
			err = errors.New("is given twice; keep one")
		}
		r.Problems.Add(string(name), r.at(key), err)
		if err == nil && !textfile.IsNull(value) {
			layer.Set(name, r.at(key), items...)
		}
	}
	if len(layer) > 0 {
		r.Layer = Merge(layer, r.Layer)
	}
}

var plainKey = regexp.MustCompile(`^[A-Za-z0-9_ +<-]{1,30}$`)

func (r *reader) unknown(key *yaml.Node) {
	field, advice := "a key", "see the settings with: "+r.table.command+" --help"
	if plainKey.MatchString(key.Value) { // Anything else may be a secret that lost its place.
		field = key.Value
		if near := r.table.Nearest(key.Value); near != "" {
			advice = fmt.Sprintf("did you mean %s?", near)
		}
	}
	if keyName(key) == "root" {
		advice = "--root is a flag only"
	}
	r.Problems.Add(field, r.at(key), errors.New("unknown setting; "+advice))
}

func readValue(d Definition, node *yaml.Node) (items []string, _ error) {
	if node.Kind == yaml.SequenceNode && !d.IsList() {
		return nil, errors.New("takes one value, not a list")
	}
	for _, item := range textfile.Items(node) {
		switch {
		case item.Kind == yaml.ScalarNode:
			items = append(items, item.Value)
		case item.Kind == yaml.MappingNode && len(item.Content) == 2 && item.Content[0].Kind == yaml.MappingNode:
			return nil, textfile.CheckFilled("{{}}") // This is how YAML reads {{ name }}.
		case item == node && d.Name == NodeLabel:
			for key, value := range textfile.Pairs(node) {
				if value.Kind != yaml.ScalarNode || len(key.Value)+len(value.Value) > maxValueSize {
					return nil, errors.New("each label's value must be a short text")
				}
				items = append(items, key.Value+"="+value.Value)
			}
		default:
			return nil, errors.New("expected text; quote a value that holds a colon and a space")
		}
		if d.Name != WGConfig && len(item.Value) > maxValueSize {
			return nil, fmt.Errorf("is longer than the limit of %d characters", maxValueSize)
		}
	}
	if len(items) > maxItems || d.Shape == CommaList && strings.Count(strings.Join(items, ","), ",") >= maxItems {
		return nil, fmt.Errorf("has more than the limit of %d items", maxItems)
	}
	return items, nil
}
