package userdata

import (
	"cmp"
	"fmt"
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

const (
	archiveHeading = "#cloud-config-archive"
	// maxArchiveMarks limits the YAML of all archives together, since each must be parsed to see what it holds.
	maxArchiveMarks = 2 * textfile.MaxMarks
)

var errArchiveMarks = fmt.Errorf("its archives are past the limit of %d YAML marks; move the bulk out of them",
	maxArchiveMarks)

// hasLateArchiveHeading reports whether an archive's heading comes after comments or a ---. cloud-init ignores such a
// file, as it does bare YAML, and wgjoin reads both.
func hasLateArchiveHeading(text string) bool {
	for line := range strings.Lines(text) {
		if hasPrefixFold(line, archiveHeading) {
			return true
		}
		content := strings.TrimRight(line, " \t\n")
		if content != "" && content != "---" && !strings.HasPrefix(content, "#") {
			return false
		}
	}
	return false
}

// unwrapArchive adds the parts in a #cloud-config-archive, which is a YAML list of entries.
func (u *unwrapper) unwrapArchive(text string, at origin) error {
	if HasSection(text) {
		// This is a #cloud-config under the wrong heading.
		u.addPart(text, CloudConfig, at)
		return nil
	}

	// An archive past textfile.MaxMarks costs no more than that, since ParseYAML refuses to parse it.
	u.archiveMarks += min(textfile.Marks(text), textfile.MaxMarks)
	if u.archiveMarks > maxArchiveMarks {
		return errArchiveMarks
	}
	documents, err := textfile.ParseYAML(text)
	if err != nil {
		return explainArchiveError(text, at, err)
	}

	number := 0
	for _, top := range documents {
		for _, entry := range textfile.Items(top) {
			number++
			if err := u.unwrapEntry(entry, at.child(number)); err != nil {
				return err
			}
		}
	}
	return nil
}

// sectionKeyAnywhere also matches the key inside a quoted text, where its own quotes are escaped.
var sectionKeyAnywhere = regexp.MustCompile(`(?i)\bwgjoin\\?["']?[ \t]*:`)

// explainArchiveError returns the error for an archive that cannot be parsed. It returns nil if the archive has no
// wgjoin: key, since a mistake in another program's user data must not keep a machine from joining.
func explainArchiveError(text string, at origin, err error) error {
	if !sectionKeyAnywhere.MatchString(text) {
		return nil
	}

	name := "the archive"
	if at.place != "" {
		name += " in " + at.place
	}
	if strings.Contains(text, "{%") {
		return fmt.Errorf("%s has Jinja blocks, which nothing renders in an archive; remove them", name)
	}
	return fmt.Errorf("%s is %w", name, err)
}

// unwrapEntry adds the parts in one entry of an archive.
func (u *unwrapper) unwrapEntry(entry *yaml.Node, at origin) error {
	if hasSectionAsYAML(entry) {
		return fmt.Errorf("%s has wgjoin: as YAML, where an archive holds text; "+
			"write `content: |`, and indent the settings under it", at.place)
	}

	header, text := splitEntry(entry)
	contentType := cmp.Or(header.Get("Type"), string(TypeOf(text)), string(CloudConfig))
	header.Set("Content-Type", contentType)
	return u.unwrapEntity(header, strings.NewReader(text), at)
}

// splitEntry returns an entry's header and content. An entry is either the content alone, or a mapping whose keys other
// than content serve as MIME headers.
func splitEntry(entry *yaml.Node) (textproto.MIMEHeader, string) {
	header := textproto.MIMEHeader{}
	if entry.Kind != yaml.MappingNode {
		return header, scalarText(entry)
	}

	text := ""
	for key, value := range textfile.Pairs(entry) {
		if strings.EqualFold(key.Value, "content") {
			text = scalarText(value)
			continue
		}
		header.Add(strings.ReplaceAll(key.Value, "_", "-"), value.Value)
	}
	return header, text
}

// scalarText returns a scalar's text, with !!binary decoded. It returns "" for a collection.
func scalarText(node *yaml.Node) string {
	if node.Kind != yaml.ScalarNode {
		return ""
	}
	var text string
	if err := node.Decode(&text); err != nil {
		return node.Value
	}
	return text
}

// hasSectionAsYAML reports whether a node has the key wgjoin at any depth.
func hasSectionAsYAML(node *yaml.Node) bool {
	switch node.Kind {
	case yaml.MappingNode:
		for key, value := range textfile.Pairs(node) {
			if strings.EqualFold(key.Value, SectionKey) || hasSectionAsYAML(key) || hasSectionAsYAML(value) {
				return true
			}
		}
	case yaml.SequenceNode:
		return slices.ContainsFunc(node.Content, hasSectionAsYAML)
	}
	return false
}
