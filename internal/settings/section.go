package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/settings/userdata"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

var errBesideSection = errors.New("stands beside wgjoin:, where it has no effect; indent it")

// entry is a setting's value together with the YAML that gave it, since cloud-init merges by the form of the YAML.
type entry struct {
	Value
	node         *yaml.Node
	mergesAsList bool
}

// section is the settings under one wgjoin: key, or under several merged. It is nil for a key whose value is null.
type section map[Name]entry

func (s section) sortedNames() []Name {
	return slices.Sorted(maps.Keys(s))
}

// has reports whether the setting has a value.
func (s section) has(name Name) bool {
	return len(s[name].Items) > 0
}

// namesCluster reports whether the section says which cluster to join.
func (s section) namesCluster() bool {
	return s.has(Hub) || s.has(Server)
}

// withoutNulls leaves out the keys that have no value, which set nothing. The result is never nil.
func (s section) withoutNulls() section {
	result := section{}
	for name, each := range s {
		if !textfile.IsNull(each.node) {
			result[name] = each
		}
	}
	return result
}

// findSection returns the value of a YAML document's wgjoin: key, or nil if it has no such key.
func findSection(top *yaml.Node) *yaml.Node {
	if top.Kind != yaml.MappingNode {
		return nil
	}
	for key, value := range textfile.Pairs(top) {
		if isSectionKey(key) {
			return value
		}
	}
	return nil
}

func hasSection(top *yaml.Node) bool {
	return findSection(top) != nil
}

func isSectionKey(key *yaml.Node) bool {
	return strings.EqualFold(key.Value, userdata.SectionKey)
}

// nameOf returns the setting that a key names. Keys may be in any letter case.
func nameOf(key *yaml.Node) Name {
	return Name(strings.ToLower(strings.TrimSpace(key.Value)))
}

// sectionReader reads the settings in the YAML of one part, and checks their names and shapes.
type sectionReader struct {
	table Table
	// source names the part in messages.
	source string
	// allowBare allows settings at the top level of a document that has no wgjoin: key.
	allowBare bool
	messages  *diagnostics
}

// read returns the settings of one YAML document, and whether the document has a place for settings at all.
func (r sectionReader) read(top *yaml.Node) (section, bool) {
	if r.messages.tooManyProblems() {
		return nil, false
	}
	if mapping := findSection(top); mapping != nil {
		r.checkTopLevelKeys(top)
		return r.readMapping(mapping), true
	}
	if r.allowBare {
		return r.readMapping(top), true
	}
	return nil, false
}

// addProblem reports a problem with a field, at the line of node.
func (r sectionReader) addProblem(field string, node *yaml.Node, err error) {
	r.messages.problems.Add(field, atLine(r.source, node.Line), err)
}

// checkTopLevelKeys refuses a second wgjoin: key, and any setting that stands beside the first.
func (r sectionReader) checkTopLevelKeys(top *yaml.Node) {
	seenSection := false
	for key := range textfile.Pairs(top) {
		if r.messages.tooManyProblems() {
			return
		}
		if _, known := r.table.lookup(nameOf(key)); known {
			r.addProblem(key.Value, key, errBesideSection)
		}
		if !isSectionKey(key) {
			continue
		}
		if seenSection {
			r.addProblem(userdata.SectionKey, key, errors.New("is given twice; merge the two"))
		}
		seenSection = true
	}
}

// readMapping returns nil if the node is null, or is no mapping.
func (r sectionReader) readMapping(mapping *yaml.Node) section {
	if textfile.IsNull(mapping) {
		return nil
	}
	if mapping.Kind != yaml.MappingNode {
		r.addProblem(userdata.SectionKey, mapping,
			errors.New("expected settings as `name: value` lines, with a space after each colon"))
		return nil
	}

	settings := section{}
	for key, node := range textfile.Pairs(mapping) {
		if r.messages.tooManyProblems() {
			break
		}
		d, known := r.table.lookup(nameOf(key))
		if !known {
			r.refuseUnknownKey(key)
			continue
		}
		if earlier, given := settings[d.Name]; given && !textfile.IsNull(earlier.node) {
			r.addProblem(string(d.Name), key, errors.New("is given twice; keep one"))
			continue
		}
		items, err := readItems(d, node)
		if err != nil {
			r.addProblem(string(d.Name), key, err)
			continue
		}

		settings[d.Name] = entry{
			Value:        newValue(d.Name, atLine(r.source, key.Line), items),
			node:         node,
			mergesAsList: d.IsList() && !d.MergedAsOneValue,
		}
	}
	return settings
}

func (r sectionReader) refuseUnknownKey(key *yaml.Node) {
	field := "a key"
	advice := "see the settings with: " + r.table.command + " --help"
	if isSafeToRepeat(key.Value) {
		field = key.Value
		if nearest := r.table.Nearest(key.Value); nearest != "" {
			advice = fmt.Sprintf("did you mean %s?", nearest)
		}
	}
	if nameOf(key) == "root" {
		advice = "--root is a flag only"
	}
	r.addProblem(field, key, errors.New("unknown setting; "+advice))
}

// isSafeToRepeat reports whether a key looks like a name. Any other key may be a secret that has lost its own key.
func isSafeToRepeat(key string) bool {
	const maxLength = 30
	return len(key) <= maxLength && consistsOf(key, alnum+"_ +<-")
}

// readItems returns the items that a YAML value gives a setting.
func readItems(d Definition, node *yaml.Node) ([]string, error) {
	if node.Kind == yaml.SequenceNode && !d.IsList() {
		return nil, errors.New("takes one value, not a list")
	}

	var items []string
	var err error
	if d.Name == NodeLabel && node.Kind == yaml.MappingNode && !isJinjaExpression(node) {
		items, err = readLabelMapping(node)
	} else {
		items, err = readScalars(d.Name, node)
	}
	if err != nil {
		return nil, err
	}

	count := len(items)
	if d.Shape == CommaList {
		count += strings.Count(strings.Join(items, ""), ",")
	}
	if count > maxItems {
		return nil, fmt.Errorf("has more than the limit of %d items", maxItems)
	}
	return items, nil
}

// readScalars reads one scalar, or a sequence of scalars.
func readScalars(name Name, node *yaml.Node) ([]string, error) {
	var items []string
	for _, item := range textfile.Items(node) {
		if isJinjaExpression(item) {
			return nil, textfile.ErrUnfilled
		}
		if item.Kind != yaml.ScalarNode {
			return nil, errors.New("expected text; quote a value that holds a colon and a space")
		}
		if isTooLong(name, item.Value) {
			return nil, fmt.Errorf("is longer than the limit of %d characters", maxValueSize)
		}
		items = append(items, item.Value)
	}
	return items, nil
}

// readLabelMapping reads labels that are written as {key: value}.
func readLabelMapping(mapping *yaml.Node) ([]string, error) {
	var labels []string
	for key, value := range textfile.Pairs(mapping) {
		if value.Kind != yaml.ScalarNode || len(key.Value)+len(value.Value) > maxValueSize {
			return nil, errors.New("each label's value must be a short text")
		}
		labels = append(labels, key.Value+"="+value.Value)
	}
	return labels, nil
}

// isJinjaExpression recognises {{ name }}, which YAML reads as a mapping whose only key is a mapping.
func isJinjaExpression(node *yaml.Node) bool {
	return node.Kind == yaml.MappingNode && len(node.Content) == 2 && node.Content[0].Kind == yaml.MappingNode
}

func isTooLong(name Name, item string) bool {
	return name != WGConfig && len(item) > maxValueSize
}
