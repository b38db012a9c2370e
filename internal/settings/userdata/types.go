package userdata

import (
	"regexp"
	"strings"
)

// Type is the media type of a part.
type Type string

// The types that say how a part is read.
const (
	CloudConfig Type = "text/cloud-config"
	Archive     Type = "text/cloud-config-archive"
	JSONPatch   Type = "text/cloud-config-jsonp"
	Include     Type = "text/x-include-url"
	IncludeOnce Type = "text/x-include-once-url"
	Jinja       Type = "text/jinja2"
	Script      Type = "text/x-shellscript"
	Boothook    Type = "text/cloud-boothook"
	PartHandler Type = "text/part-handler"
	// Own is the part that `hub user-data` writes. cloud-init has no handler for it, and so merges nothing into it.
	Own Type = "application/x-wgjoin+yaml"
)

var (
	jinjaLine  = regexp.MustCompile(`(?i)^##\s*template:[ \t]*jinja.*`)
	scriptType = regexp.MustCompile(`^text/(x-shellscript.*|cloud-boothook|part-handler|upstart-job)$`)
)

// TypeOf returns the type that cloud-init gives a file by its first characters, or "" if it would ignore the file.
func TypeOf(text string) Type {
	text = strings.TrimSpace(text)
	if jinjaLine.MatchString(text) {
		return Jinja
	}
	// A prefix comes before any shorter one that it starts with.
	for _, known := range []struct {
		prefix string
		is     Type
	}{
		{"#cloud-config-archive", Archive}, {"#cloud-config-jsonp", JSONPatch}, {"#cloud-config", CloudConfig},
		{"#include-once", IncludeOnce}, {"#include", Include},
		{"#!", Script}, {"#cloud-boothook", Boothook}, {"#part-handler", PartHandler},
		{"text/x-shellscript-per-boot", Script + "-per-boot"}, {"text/x-shellscript-per-once", Script + "-per-once"},
		{"text/x-shellscript-per-instance", Script + "-per-instance"},
	} {
		if strings.EqualFold(text[:min(len(text), len(known.prefix))], known.prefix) {
			return known.is
		}
	}
	return ""
}

// Rendered returns the type that a Jinja template will have, which its second line tells.
func Rendered(template string) Type {
	return TypeOf(jinjaLine.ReplaceAllString(strings.TrimSpace(template), ""))
}

func (t Type) isScript() bool { return scriptType.MatchString(string(t)) }
