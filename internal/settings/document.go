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
	// Warnings name each setting that is dropped, and each place where settings may be hidden.
	Warnings []string
	// Unread are those places, such as an #include. They are the likely cause if no setting names a cluster.
	Unread fault.Problems
}

// ParseUserData reads the settings under a top-level wgjoin: key, and ignores everything else.
func ParseUserData(data []byte) Document { return OfWorker().parse(data, "user data", "/", false) }

// ParseFile also takes settings at the top level. Relative paths in it start from dir.
func (t Table) ParseFile(data []byte, source, dir string) Document {
	return t.parse(data, source, dir, true)
}

func (t Table) parse(data []byte, source, dir string, bareAllowed bool) Document {
	r := reader{table: t}
	parts, err := userdata.Documents(data)
	r.Problems.Add(source, "", err)
	r.Shared = len(parts) == 0
	for _, part := range parts {
		r.source = source
		if part.Place != "" {
			r.source += ", " + part.Place
		}
		r.Shared = r.Shared || part.Shared
		r.Alone = r.readPart(part, bareAllowed && !part.Shared) && !part.Part
	}
	r.Layer = Layer{}
	for name, setting := range r.withOwn() {
		setting.Dir = dir
		r.Layer[name] = setting.Value
	}
	return r.Document
}

type reader struct {
	Document
	table Table
	// source names the part that is being read.
	source string
	// own is the section that `hub user-data` wrote, and merged is all others so far. Each is nil until there is one.
	own, merged section
	sections    int
}

var (
	urlLine  = regexp.MustCompile(`(?im)^[ \t]*(#include(-once)?[ \t]+)?[^#\s]`)
	ourPatch = regexp.MustCompile(`(?i)"(path|from)"\s*:\s*"(\\?/wgjoin\b|")`)
)

func (r *reader) readPart(part userdata.Document, bareAllowed bool) (alone bool) {
	switch part.Type {
	case userdata.Include, userdata.IncludeOnce:
		if urlLine.MatchString(part.Text) { // A URL may be signed, so none is repeated.
			r.unread("wgjoin does not fetch #include, and settings may be there; " +
				"put the wgjoin: section in the user data itself, as a MIME part beside the #include")
		}
		return false
	case userdata.JSONPatch:
		if ourPatch.MatchString(part.Text) {
			r.unread("wgjoin does not apply #cloud-config-jsonp, and this one may change its settings; " +
				"write them under wgjoin: in a #cloud-config part")
		}
		return false
	}
	found := r.parsePart(part, bareAllowed)
	for _, top := range found.documents {
		mapping := findSection(top)
		switch {
		case r.tooManyProblems():
		case mapping != nil:
			r.checkNeighbours(top)
			r.add(r.readMapping(mapping), part, top, found.ruleErr)
		case bareAllowed:
			r.add(r.readMapping(top), part, top, nil)
		}
	}
	if !bareAllowed && len(found.documents) == 1 && found.documents[0].Kind == yaml.SequenceNode &&
		sectionLine.MatchString(part.Text) {
		r.unread("is a list, so the wgjoin: in it is not read; " +
			"if it is an archive, make #cloud-config-archive its first line")
	}
	return found.alone()
}

func (r *reader) warn(p fault.Problem) {
	if len(r.Warnings) < maxItems {
		r.Warnings = append(r.Warnings, p.String())
	}
}

func (r *reader) unread(message string) {
	r.Unread.Add(r.source, "", errors.New(message))
	r.warn(r.Unread[len(r.Unread)-1])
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

var errBeside = errors.New("stands beside wgjoin:, where it has no effect; indent it")

func (r *reader) checkNeighbours(top *yaml.Node) {
	sections := 0
	for key := range textfile.Pairs(top) {
		if r.tooManyProblems() {
			break
		}
		if _, known := r.table.lookup(keyName(key)); known {
			r.Problems.Add(key.Value, r.at(key), errBeside)
		}
		if strings.EqualFold(key.Value, sectionKey) {
			sections++
			if sections > 1 {
				r.Problems.Add(sectionKey, r.at(key), errors.New("is given twice; merge the two"))
			}
		}
	}
}

func keyName(key *yaml.Node) Name { return Name(strings.ToLower(strings.TrimSpace(key.Value))) }

func (r *reader) at(node *yaml.Node) string { return fmt.Sprintf("%s, line %d", r.source, node.Line) }

// readMapping returns nil for a section that is null.
func (r *reader) readMapping(mapping *yaml.Node) section {
	if mapping.Kind != yaml.MappingNode {
		if !textfile.IsNull(mapping) {
			r.Problems.Add(sectionKey, r.at(mapping),
				errors.New("expected settings as `name: value` lines, with a space after each colon"))
		}
		return nil
	}
	layer, read := Layer{}, section{}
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
		if err != nil {
			continue
		}
		if !textfile.IsNull(value) {
			layer.Set(name, r.at(key), items...)
		}
		read[name] = setting{Value: layer[name], node: value, isList: d.IsList() && !d.Whole}
	}
	return read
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
