package userdata

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

// Merger is one of cloud-init's three, named for the kind of value that it merges.
type Merger string

// The mergers.
const (
	Dict Merger = "dict"
	List Merger = "list"
	Str  Merger = "str"
)

// Rule says how a part is merged into those before it: the options of each merger that it names.
type Rule map[Merger][]string

// DefaultRule is cloud-init's for a part that names none. Under it, each top-level key replaces the one before.
func DefaultRule() Rule { return Rule{Dict: {"replace"}, List: nil, Str: nil} }

// Uses reports whether the rule names the merger. A value that has no merger stays as it was.
func (r Rule) Uses(m Merger) bool {
	_, found := r[m]
	return found
}

// Has reports whether the merger has any of these options.
func (r Rule) Has(m Merger, options ...string) bool {
	return slices.ContainsFunc(options, func(option string) bool { return slices.Contains(r[m], option) })
}

// AppendRule is the rule to recommend: it adds a part's lists to the earlier ones, and keeps the earlier values.
const AppendRule = "list(append)+dict(no_replace,recurse_list)+str()"

var (
	mergerForm = regexp.MustCompile(`^(\w+) *\((.*)\)$`)
	option     = regexp.MustCompile(`[\w-]+`)

	errRule = errors.New("is not a merge rule that cloud-init can read, so it would drop this part; " +
		"write one such as " + AppendRule)
)

// ParseRule reads the merge_how or merge_type of a part's top mapping, and then its Merge-Type header.
// The rule is empty if none of them names a merger.
func ParseRule(top *yaml.Node, header string) (Rule, error) {
	given := map[string]*yaml.Node{}
	for key, value := range textfile.Pairs(top) {
		if name := strings.ToLower(key.Value); strings.HasPrefix(name, "merge_") && !textfile.IsNull(value) {
			given[name] = value
		}
	}
	rule := Rule{}
	for _, key := range []string{"merge_how", "merge_type"} {
		if node := given[key]; node != nil {
			for _, item := range textfile.Items(node) {
				if !rule.addNode(item) {
					return nil, errRule
				}
			}
			break
		}
	}
	if !rule.addText(header) {
		return nil, errRule
	}
	return rule, nil
}

// addNode takes the text form, {name: list, settings: [append]}, or [list, append].
func (r Rule) addNode(node *yaml.Node) (ok bool) {
	var name string
	var options []*yaml.Node
	switch {
	case node.Kind == yaml.ScalarNode:
		return r.addText(node.Value)
	case node.Kind == yaml.MappingNode:
		for key, value := range textfile.Pairs(node) {
			switch strings.ToLower(key.Value) {
			case "name":
				name = value.Value
			case "settings":
				options = textfile.Items(value)
			}
		}
	case len(node.Content) > 0:
		items := textfile.Items(node)
		name, options = items[0].Value, items[1:]
	}
	words := make([]string, len(options))
	for i, each := range options {
		words[i] = each.Value
	}
	return r.add(name, strings.Join(words, ","))
}

func (r Rule) addText(text string) (ok bool) {
	for each := range strings.SplitSeq(text, "+") {
		each = strings.TrimSpace(each)
		if each == "" {
			continue
		}
		if match := mergerForm.FindStringSubmatch(each); match == nil || !r.add(match[1], match[2]) {
			return false
		}
	}
	return true
}

// add keeps the first merger of each name, which is the one that cloud-init asks.
func (r Rule) add(name, options string) (ok bool) {
	const maxOptions = 20
	m := Merger(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(name)), "m_"))
	if !r.Uses(m) {
		r[m] = option.FindAllString(strings.ReplaceAll(strings.ToLower(options), "-", "_"), maxOptions)
	}
	return m == Dict || m == List || m == Str
}
