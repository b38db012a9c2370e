package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings/userdata"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// setting is a value with the YAML that gave it, since cloud-init merges by the form of that.
type setting struct {
	Value
	node   *yaml.Node
	isList bool
}

// section is the settings under one wgjoin: key, or under several merged.
type section map[Name]setting

func (s section) names() []Name { return slices.Sorted(maps.Keys(s)) }

func (s section) has(names ...Name) bool {
	return slices.ContainsFunc(names, func(name Name) bool { return len(s[name].Items) > 0 })
}

// withoutNulls leaves out the keys that have no value, which set nothing.
func (s section) withoutNulls() section {
	set := section{}
	for name, each := range s {
		if !textfile.IsNull(each.node) {
			set[name] = each
		}
	}
	return set
}

// twin returns the -file setting of a setting, the setting of a -file one, or "".
func twin(name Name) Name {
	return map[Name]Name{Token: TokenFile, TokenFile: Token, Invite: InviteFile, InviteFile: Invite}[name]
}

// add merges the next section into those before it, and warns of what either of them loses.
func (r *reader) add(next section, part userdata.Document, top *yaml.Node, ruleErr error) {
	if part.Header.Get("Launch-Index") != "" || hasKey(top, "launch-index") {
		r.warn(fault.Problem{Field: r.source, Message: "wgjoin does not go by launch-index, " +
			"so these settings apply to every instance; launch the instances with different user data"})
	}
	r.sections++
	switch {
	case r.sections == userdata.MaxParts+1:
		r.Problems.Add(r.source, "", fmt.Errorf("has more than the limit of %d sections", userdata.MaxParts))
	case r.sections > userdata.MaxParts:
	case part.Type == userdata.Own && r.own == nil:
		r.own = next.withoutNulls()
	case len(r.merged) == 0:
		r.merged = next.withoutNulls()
	default:
		rule, err := userdata.ParseRule(top, cmp.Or(part.Header.Get("Merge-Type"), part.Header.Get("X-Merge-Type")))
		err = cmp.Or(ruleErr, err)
		if err != nil {
			r.Problems.Add("merge rule", r.source, err)
		} else if len(rule) == 0 && (part.Type == userdata.CloudConfig || part.Template) {
			rule = userdata.DefaultRule()
		}
		merged := merge(r.merged, next, rule)
		r.warnOfLosses(r.merged, next, merged)
		r.merged = r.withinLimits(merged)
	}
}

func hasKey(mapping *yaml.Node, name Name) bool { return indexOf(mapping, name) >= 0 }

// merge does to two sections what cloud-init does to them under the rule.
func merge(old, next section, rule userdata.Rule) section {
	deletes, replaces := rule.Has(userdata.Dict, "allow_delete"), rule.Has(userdata.Dict, "replace")
	switch {
	case next == nil && deletes:
		return section{}
	case len(rule) == 0: // cloud-init does not read such a part.
		return overlay(old, next)
	case !rule.Uses(userdata.Dict):
		return old
	case replaces && old.has(Hub, Server) && !next.has(Hub, Server):
		// cloud-init would keep this section alone, which leaves nothing to join. Nobody means that.
		return overlay(old, next)
	case replaces:
		return next.withoutNulls()
	}
	merged := maps.Clone(old)
	for name, each := range next {
		before, had := old[name]
		switch {
		case textfile.IsNull(each.node):
			if deletes {
				delete(merged, name)
			}
		case had:
			merged[name] = mergeValues(before, each, rule)
		default:
			merged[name] = each
		}
	}
	return merged
}

// overlay lets each of next's settings replace the same one in old, as a stronger source does.
func overlay(old, next section) section {
	merged := maps.Clone(old)
	for name := range next {
		if next.has(name) {
			delete(merged, twin(name))
		}
	}
	maps.Copy(merged, next.withoutNulls())
	return merged
}

// mergeValues is for a setting that both sections have, under dict(no_replace).
func mergeValues(old, next setting, rule userdata.Rule) setting {
	switch {
	case old.node.Kind == yaml.MappingNode && next.node.Kind == yaml.MappingNode:
		return old.with(next, addNew(NodeLabel, old.Items, next.Items))
	case next.isList: // Also where it is written as one text, whose characters cloud-init would take for items.
		if rule.Uses(userdata.List) && rule.Has(userdata.Dict, "recurse_list", "recurse_array") {
			return old.with(next, mergeLists(old.Items, next.Items, rule))
		}
	case !rule.Has(userdata.Dict, "recurse_str") || !rule.Uses(userdata.Str):
	case old.node.Tag != "!!str" || next.node.Tag != "!!str":
	case rule.Has(userdata.Str, "append"):
		joined := *old.node
		joined.Value += next.node.Value
		old.node = &joined
		if text := strings.TrimSpace(joined.Value); text != "" {
			return old.with(next, []string{text})
		}
	default:
		return next
	}
	return old
}

// with returns s with items that come from it and from other.
func (s setting) with(other setting, items []string) setting {
	if !slices.Equal(s.Items, items) {
		first, _, _ := strings.Cut(s.Source, " and ")
		s.Items, s.Source, s.Content = items, first+" and "+other.Source, s.Content || other.Content
	}
	return s
}

func mergeLists(old, next []string, rule userdata.Rule) []string {
	switch {
	case rule.Has(userdata.List, "append"):
		return slices.Concat(old, next)
	case rule.Has(userdata.List, "prepend"):
		return slices.Concat(next, old)
	case rule.Has(userdata.List, "no_replace") && !rule.Has(userdata.List, "replace"):
		return old
	}
	// cloud-init's "replace" goes item by item, and never changes the list's length.
	merged := slices.Clone(old)
	for i := range min(len(old), len(next)) {
		switch {
		case !rule.Has(userdata.List, "recurse_str"):
			merged[i] = next[i]
		case rule.Has(userdata.Str, "append"):
			merged[i] += next[i]
		case rule.Uses(userdata.Str):
			merged[i] = next[i]
		}
	}
	return merged
}

// addNew appends the items that do not contradict or repeat one in old.
func addNew(name Name, old, next []string) []string {
	taken := map[string]bool{}
	for _, item := range old {
		taken[itemKey(name, item)] = true
	}
	return slices.Concat(old, slices.DeleteFunc(slices.Clone(next), func(item string) bool {
		return taken[itemKey(name, item)]
	}))
}

// itemKey is the same for two items of which a Node can have only one.
func itemKey(name Name, item string) string {
	key, _, _ := strings.Cut(item, "=")
	switch name {
	case NodeLabel:
		return key
	case NodeTaint:
		key, _, _ = strings.Cut(key, ":")
		return key + ":" + item[strings.LastIndex(item, ":")+1:]
	}
	return item
}

// withOwn adds the other sections to the one that `hub user-data` wrote. That one is never changed,
// because it is what the hub, and the autoscaler's picture of the group, expect of the node.
func (r *reader) withOwn() section {
	if r.own == nil {
		return r.merged
	}
	all := maps.Clone(r.own)
	otherHub := r.own.has(Hub) && r.merged.has(Hub) && !allAmong(r.merged[Hub].Items, r.own[Hub].Items)
	for _, name := range r.merged.names() {
		theirs := r.merged[name]
		own := r.own[name]
		switch {
		case name == Hub && r.own.has(Hub) && !otherHub:
			continue
		case name == HubFingerprint && otherHub: // That hub's key must not come to pass for ours.
		case r.own.has(name) && own.isList:
			all[name] = own.with(theirs, addNew(name, own.Items, theirs.Items))
		case !r.own.has(name, twin(name)):
			all[name] = theirs
		}
		if lost := theirs.lostIn(name, all); lost != "" {
			r.warn(fault.Problem{Field: string(name), Source: theirs.Source, Message: lost + " contradicts the part " +
				"that `wgjoin hub user-data` wrote, which wins; remove it, or change what that command is given"})
		}
	}
	return r.withinLimits(all)
}

// allAmong reports whether each of some hubs is one of the others.
func allAmong(hubs, others []string) bool {
	return !slices.ContainsFunc(hubs, func(hub string) bool {
		return !slices.ContainsFunc(others, func(other string) bool { return sameHub(other, hub) })
	})
}

func sameHub(one, other string) bool {
	first, _ := protocol.ParseAddress(one)
	second, err := protocol.ParseAddress(other)
	return err == nil && first == second
}

func (r *reader) warnOfLosses(old, next, merged section) {
	const remedy = "; give each setting once, or to add lists up, put this in the later part: merge_how: " +
		userdata.AppendRule
	report := func(from section, cause string) {
		for _, name := range from.names() {
			if lost := from[name].lostIn(name, merged); lost != "" {
				r.warn(fault.Problem{Field: string(name), Source: from[name].Source, Message: lost + cause + remedy})
			}
		}
	}
	report(old, " is replaced by the later section in "+r.source)
	report(next, " is not kept when this section is merged into the earlier")
}

// lostIn names what merged lacks of the setting, or returns "". It repeats only what cannot be a secret.
func (s setting) lostIn(name Name, merged section) string {
	kept := merged[name].Items
	if slices.Equal(s.Items, kept) {
		return ""
	}
	lost := slices.DeleteFunc(slices.Clone(s.Items), func(item string) bool { return slices.Contains(kept, item) })
	switch {
	case len(lost) == 0:
		return ""
	case name == NodeLabel || name == NodeTaint:
		return fmt.Sprintf("%.200q", strings.Join(lost, ","))
	case len(lost) < len(s.Items):
		return "part of its value"
	}
	return "its value"
}

// withinLimits refuses and removes the settings that merging has made too large.
func (r *reader) withinLimits(merged section) section {
	for _, name := range merged.names() {
		each := merged[name]
		tooLong := func(item string) bool { return name != WGConfig && len(item) > maxValueSize }
		if len(each.Items) > maxItems || slices.ContainsFunc(each.Items, tooLong) {
			r.Problems.Add(string(name), each.Source, fmt.Errorf(
				"once merged, is past the limit of %d items or %d characters", maxItems, maxValueSize))
			delete(merged, name)
		}
	}
	return merged
}
