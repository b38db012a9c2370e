package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings/userdata"
)

// maxSections limits the sections of one document. One part may have many, each in a YAML document of its own.
const maxSections = userdata.MaxParts

// sectionOrigin is where a section was found.
type sectionOrigin struct {
	part userdata.Part
	// source names the part in messages.
	source string
	// top is the top node of the section's YAML document.
	top *yaml.Node
	// ruleErr says why the part's merge rule cannot be known.
	ruleErr error
}

func (o sectionOrigin) hasLaunchIndex() bool {
	return o.part.Header.Get("Launch-Index") != "" || indexOfKey(o.top, "launch-index") >= 0
}

// rule returns the rule by which the section is merged into the earlier ones. The rule is empty for a part that names
// none and that cloud-init would not read.
func (o sectionOrigin) rule() (userdata.Rule, error) {
	header := cmp.Or(o.part.Header.Get("Merge-Type"), o.part.Header.Get("X-Merge-Type"))
	rule, err := userdata.ParseRule(o.top, header)
	if o.ruleErr != nil {
		return rule, o.ruleErr
	}
	if err != nil {
		return nil, err
	}

	if len(rule) == 0 && (o.part.Type == userdata.CloudConfig || o.part.Template) {
		return userdata.DefaultRule(), nil
	}
	return rule, nil
}

// combiner makes one section of all the sections in a document, and warns of every value that is lost on the way.
type combiner struct {
	messages *diagnostics
	count    int
	// own is the section that `hub user-data` wrote, or nil.
	own section
	// others is all other sections so far, merged in order.
	others section
}

func (c *combiner) add(next section, origin sectionOrigin) {
	if origin.hasLaunchIndex() {
		c.messages.warn(origin.source, "", "wgjoin does not go by launch-index, "+
			"so these settings apply to every instance; launch the instances with different user data")
	}

	c.count++
	if c.count == maxSections+1 {
		c.messages.problems.Add(origin.source, "", fmt.Errorf("has more than the limit of %d sections", maxSections))
	}
	if c.count > maxSections {
		return
	}

	switch {
	case origin.part.Type == userdata.Own && c.own == nil:
		c.own = next.withoutNulls()
	case len(c.others) == 0:
		c.others = next.withoutNulls()
	default:
		c.mergeIntoOthers(next, origin)
	}
}

func (c *combiner) mergeIntoOthers(next section, origin sectionOrigin) {
	rule, err := origin.rule()
	c.messages.problems.Add("merge rule", origin.source, err)

	merged := mergeSections(c.others, next, rule)
	const remedy = "; give each setting once, or to add lists up, put this in the later part: merge_how: " +
		userdata.AppendRule
	c.warnOfLosses(c.others, merged, "is replaced by the later section in "+origin.source+remedy)
	c.warnOfLosses(next, merged, "is not kept when this section is merged into the earlier"+remedy)

	c.removeOversized(merged)
	c.others = merged
}

// result adds the other sections to the section that `hub user-data` wrote. They never change that section, because it
// is what the hub, and the autoscaler's template of the group, expect of the node.
func (c *combiner) result() section {
	if c.own == nil {
		return c.others
	}

	additions := maps.Clone(c.others)
	namesOtherHub := c.own.has(Hub) && !allHubsAmong(c.others[Hub].Items, c.own[Hub].Items)
	if c.own.has(Hub) && !namesOtherHub {
		// These are the same hubs, perhaps spelled another way, so nothing is lost.
		delete(additions, Hub)
	}

	all := maps.Clone(c.own)
	for name, addition := range additions {
		own := c.own[name]
		switch {
		case name == HubFingerprint && namesOtherHub:
			// The other hub's key must not be trusted for ours.
		case c.own.has(name) && own.mergesAsList:
			all[name] = own.withItems(appendCompatible(name, own.Items, addition.Items), addition)
		case !c.own.has(name) && !c.own.has(alternativeOf(name)):
			all[name] = addition
		}
	}

	c.warnOfLosses(additions, all, "contradicts the part that `wgjoin hub user-data` wrote, which wins; "+
		"remove it, or change what that command is given")
	c.removeOversized(all)
	return all
}

// allHubsAmong reports whether each of hubs is one of known.
func allHubsAmong(hubs, known []string) bool {
	for _, hub := range hubs {
		if !slices.ContainsFunc(known, func(other string) bool { return sameHub(hub, other) }) {
			return false
		}
	}
	return true
}

// sameHub compares two addresses, whatever their letter case, and with or without the default port.
func sameHub(a, b string) bool {
	addressA, errA := protocol.ParseAddress(a)
	addressB, errB := protocol.ParseAddress(b)
	return errA == nil && errB == nil && addressA == addressB
}

// warnOfLosses warns of each setting in given that merged lacks, whole or in part. reason continues the sentence whose
// subject is the lost value.
func (c *combiner) warnOfLosses(given, merged section, reason string) {
	for _, name := range given.sortedNames() {
		if lost := describeLoss(name, given[name].Items, merged[name].Items); lost != "" {
			c.messages.warn(string(name), given[name].Source, lost+" "+reason)
		}
	}
}

// describeLoss names the given items that were not kept, or returns "". It repeats only labels and taints, which cannot
// be secrets.
func describeLoss(name Name, given, kept []string) string {
	if slices.Equal(given, kept) {
		return ""
	}

	var lost []string
	for _, item := range given {
		if !slices.Contains(kept, item) {
			lost = append(lost, item)
		}
	}
	switch {
	case len(lost) == 0:
		return ""
	case name == NodeLabel || name == NodeTaint:
		return fmt.Sprintf("%.200q", strings.Join(lost, ","))
	case len(lost) < len(given):
		return "part of its value"
	default:
		return "its value"
	}
}

// removeOversized refuses and removes the settings that merging has made too large.
func (c *combiner) removeOversized(merged section) {
	for _, name := range merged.sortedNames() {
		items := merged[name].Items
		hasLongItem := slices.ContainsFunc(items, func(item string) bool { return isTooLong(name, item) })
		if len(items) <= maxItems && !hasLongItem {
			continue
		}

		err := fmt.Errorf("once merged, is past the limit of %d items or %d characters", maxItems, maxValueSize)
		c.messages.problems.Add(string(name), merged[name].Source, err)
		delete(merged, name)
	}
}
