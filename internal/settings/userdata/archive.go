package userdata

import (
	"cmp"
	"fmt"
	"net/textproto"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

var (
	sectionAnywhere = regexp.MustCompile(`(?i)\bwgjoin\\?["']?[ \t]*:`)
	sectionOnTop    = regexp.MustCompile(`(?im)^["']?wgjoin["']?[ \t]*:`)
	// lateHeading follows comments or a ---. cloud-init ignores such a file, as it does bare YAML.
	lateHeading = regexp.MustCompile(`(?i)^((#.*|---)?[ \t]*\n)+#cloud-config-archive`)

	errArchiveMarks = fmt.Errorf("its archives are past the limit of %d YAML marks; move the bulk out of them",
		maxArchiveMarks)
)

// maxArchiveMarks bounds the YAML of all archives together, since each must be parsed to see what it holds.
const maxArchiveMarks = 2 * textfile.MaxMarks

// archive unwraps a #cloud-config-archive: a YAML list of parts.
func (u *unwrapper) archive(text string, at origin) error {
	if sectionOnTop.MatchString(text) { // It is a #cloud-config under the wrong heading.
		u.add(text, CloudConfig, at)
		return nil
	}
	u.marks += min(textfile.Marks(text), textfile.MaxMarks)
	if u.marks > maxArchiveMarks {
		return errArchiveMarks
	}
	documents, err := textfile.ParseYAML(text)
	switch {
	case err == nil:
	case !sectionAnywhere.MatchString(text):
		return nil // Somebody else's mistake must not keep a machine from joining.
	case strings.Contains(text, "{%"):
		return fmt.Errorf("%s has Jinja blocks, which nothing renders in an archive; remove them", at.name("archive"))
	default:
		return fmt.Errorf("%s is %w", at.name("archive"), err)
	}
	number := 0
	for _, top := range documents {
		for _, entry := range textfile.Items(top) {
			number++
			if err := u.entry(entry, at.child(number)); err != nil {
				return err
			}
		}
	}
	return nil
}

// entry takes the content alone, or a mapping whose other keys serve as MIME headers.
func (u *unwrapper) entry(entry *yaml.Node, at origin) error {
	header, content, misplaced := textproto.MIMEHeader{}, entry, false
	if entry.Kind == yaml.MappingNode {
		content = &yaml.Node{Kind: yaml.ScalarNode}
		for key, value := range textfile.Pairs(entry) {
			if strings.EqualFold(key.Value, "content") {
				content = value
			} else {
				header.Add(strings.ReplaceAll(key.Value, "_", "-"), value.Value)
				misplaced = misplaced || holdsSection(&yaml.Node{Content: []*yaml.Node{key, value}})
			}
		}
	}
	if misplaced || holdsSection(content) {
		return fmt.Errorf("%s has wgjoin: as YAML, where an archive holds text; "+
			"write `content: |`, and indent the settings under it", at.place)
	}
	var text string
	if content.Kind == yaml.ScalarNode && content.Decode(&text) != nil { // Decode undoes !!binary.
		text = content.Value
	}
	header.Set("Content-Type", cmp.Or(header.Get("Type"), string(TypeOf(text)), string(CloudConfig)))
	return u.entity(header, strings.NewReader(text), at)
}

// holdsSection reports whether a collection has the key wgjoin at any depth.
func holdsSection(node *yaml.Node) bool {
	for i, child := range node.Content {
		if node.Kind != yaml.SequenceNode && i%2 == 0 && strings.EqualFold(child.Value, "wgjoin") ||
			holdsSection(child) {
			return true
		}
	}
	return false
}
