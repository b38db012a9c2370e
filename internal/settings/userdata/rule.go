package userdata

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

// Merger is one of cloud-init's three mergers. Each is named for the kind of value that it merges.
type Merger string

// cloud-init merges mappings with Dict, sequences with List, and texts with Str.
const (
	Dict Merger = "dict"
	List Merger = "list"
	Str  Merger = "str"
)

// Rule says how a part is merged into the parts before it. It holds the options of each merger that it names.
type Rule map[Merger][]string

// AppendRule is the rule to recommend: it adds a part's lists to the earlier lists, and keeps the earlier values.
const AppendRule = "list(append)+dict(no_replace,recurse_list)+str()"

// maxOptions bounds what is kept of a rule. cloud-init knows fewer options than that.
const maxOptions = 20

var (
	// mergerCall is one term of a rule's text form, such as list(append).
	mergerCall = regexp.MustCompile(`^(\w+) *\((.*)\)$`)
	optionWord = regexp.MustCompile(`[\w-]+`)

	errBadRule = errors.New("is not a merge rule that cloud-init can read, so it would drop this part; " +
		"write one such as " + AppendRule)
)

// DefaultRule returns cloud-init's rule for a part that names none: each top-level key replaces the earlier one.
func DefaultRule() Rule {
	return Rule{Dict: {"replace"}, List: nil, Str: nil}
}

// Uses reports whether the rule names the merger. A value whose kind has no merger stays as it was.
func (r Rule) Uses(merger Merger) bool {
	_, found := r[merger]
	return found
}

// Has reports whether the rule gives the merger this option.
func (r Rule) Has(merger Merger, option string) bool {
	return slices.Contains(r[merger], option)
}

// StartsRule reports whether a line starts with one of the keys that hold a part's rule.
func StartsRule(line string) bool {
	return StartsWithKey(line, "merge_how") || StartsWithKey(line, "merge_type")
}

// ParseRule reads a part's rule from the merge_how or merge_type key of its top mapping, and then from the value of its
// Merge-Type header. The rule is empty if none of them names a merger.
func ParseRule(top *yaml.Node, header string) (Rule, error) {
	rule := Rule{}
	for _, item := range ruleItems(top) {
		if err := rule.addItem(item); err != nil {
			return nil, err
		}
	}
	if err := rule.addText(header); err != nil {
		return nil, err
	}
	return rule, nil
}

// ruleItems returns the items of merge_how, or of merge_type if there is no merge_how.
func ruleItems(top *yaml.Node) []*yaml.Node {
	var mergeHow, mergeType *yaml.Node
	for key, value := range textfile.Pairs(top) {
		if textfile.IsNull(value) {
			continue
		}
		switch strings.ToLower(key.Value) {
		case "merge_how":
			mergeHow = value
		case "merge_type":
			mergeType = value
		}
	}

	if mergeHow != nil {
		return textfile.Items(mergeHow)
	}
	if mergeType != nil {
		return textfile.Items(mergeType)
	}
	return nil
}

// addItem adds one item of a rule, in any of its forms: "list(append)", {name: list, settings: [append]} or
// [list, append].
func (r Rule) addItem(item *yaml.Node) error {
	switch item.Kind {
	case yaml.ScalarNode:
		return r.addText(item.Value)
	case yaml.MappingNode:
		return r.addMapping(item)
	}

	words := textfile.Items(item)
	if len(words) == 0 {
		return errBadRule
	}
	return r.addMerger(words[0].Value, joinValues(words[1:]))
}

func (r Rule) addMapping(mapping *yaml.Node) error {
	var name, options string
	for key, value := range textfile.Pairs(mapping) {
		switch strings.ToLower(key.Value) {
		case "name":
			name = value.Value
		case "settings":
			options = joinValues(textfile.Items(value))
		}
	}
	return r.addMerger(name, options)
}

func joinValues(nodes []*yaml.Node) string {
	values := make([]string, len(nodes))
	for i, node := range nodes {
		values[i] = node.Value
	}
	return strings.Join(values, ",")
}

// addText adds a rule in its text form, such as AppendRule.
func (r Rule) addText(text string) error {
	for term := range strings.SplitSeq(text, "+") {
		term = strings.TrimSpace(term)
		if term == "" {
			continue
		}

		match := mergerCall.FindStringSubmatch(term)
		if match == nil {
			return errBadRule
		}
		if err := r.addMerger(match[1], match[2]); err != nil {
			return err
		}
	}
	return nil
}

// addMerger keeps only the first merger of each name, since cloud-init uses only that one.
func (r Rule) addMerger(name, options string) error {
	name = strings.ToLower(strings.TrimSpace(name))
	merger := Merger(strings.TrimPrefix(name, "m_")) // cloud-init also takes the name of the merger's module.
	if merger != Dict && merger != List && merger != Str {
		return errBadRule
	}
	if r.Uses(merger) {
		return nil
	}

	options = strings.ReplaceAll(strings.ToLower(options), "-", "_")
	r[merger] = optionWord.FindAllString(options, maxOptions)
	return nil
}
