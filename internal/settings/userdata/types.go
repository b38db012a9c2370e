package userdata

import "strings"

// Type is the media type of a part.
type Type string

// The types that decide how a part is read. All but Own are cloud-init's.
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
	upstartJob  Type = "text/upstart-job"
	// Own is the type of the part that `hub user-data` writes. cloud-init has no handler for this type, and so merges
	// nothing into that part.
	Own Type = "application/x-wgjoin+yaml"
)

// headings are the first characters by which cloud-init tells a file's type. A heading comes before any shorter heading
// that it starts with.
var headings = []struct {
	prefix   string
	partType Type
}{
	{prefix: archiveHeading, partType: Archive},
	{prefix: "#cloud-config-jsonp", partType: JSONPatch},
	{prefix: "#cloud-config", partType: CloudConfig},
	{prefix: "#include-once", partType: IncludeOnce},
	{prefix: "#include", partType: Include},
	{prefix: "#!", partType: Script},
	{prefix: "#cloud-boothook", partType: Boothook},
	{prefix: "#part-handler", partType: PartHandler},
	{prefix: "text/x-shellscript-per-boot", partType: Script + "-per-boot"},
	{prefix: "text/x-shellscript-per-once", partType: Script + "-per-once"},
	{prefix: "text/x-shellscript-per-instance", partType: Script + "-per-instance"},
}

// TypeOf returns the type that cloud-init gives a file by its first characters, or "" if it would ignore the file.
func TypeOf(text string) Type {
	text = strings.TrimSpace(text)
	if _, found := cutJinjaHeading(text); found {
		return Jinja
	}
	for _, heading := range headings {
		if hasPrefixFold(text, heading.prefix) {
			return heading.partType
		}
	}
	return ""
}

// RenderedType returns the type that a Jinja template will have once rendered, which its second line tells.
func RenderedType(template string) Type {
	body, _ := cutJinjaHeading(strings.TrimSpace(template))
	return TypeOf(body)
}

// cutJinjaHeading returns text without its first line, if that line is "## template: jinja".
func cutJinjaHeading(text string) (string, bool) {
	rest, found := strings.CutPrefix(text, "##")
	if !found {
		return text, false
	}
	engine, found := cutPrefixFold(strings.TrimLeft(rest, " \t\n\f\r"), "template:")
	if !found || !hasPrefixFold(strings.TrimLeft(engine, " \t"), "jinja") {
		return text, false
	}
	_, body, _ := strings.Cut(engine, "\n")
	return body, true
}

// hasTemplateHeading reports whether text starts with "## template:", whichever engine that line names.
func hasTemplateHeading(text string) bool {
	rest, found := strings.CutPrefix(text, "##")
	return found && hasPrefixFold(strings.TrimLeft(rest, " "), "template:")
}

// isScript reports whether cloud-init runs a part of this type, so that it cannot hold settings.
func (t Type) isScript() bool {
	return strings.HasPrefix(string(t), string(Script)) || t == Boothook || t == PartHandler || t == upstartJob
}

// isForeignScript reports whether text is a script for Upstart or for Windows, which TypeOf does not know.
func isForeignScript(text string) bool {
	return hasPrefixFold(text, "#upstart-job") || hasPrefixFold(text, "<powershell>") || hasPrefixFold(text, "<script>")
}
