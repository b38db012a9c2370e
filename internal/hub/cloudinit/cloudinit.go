// Package cloudinit writes the user data with which an instance joins: the output of `hub user-data`.
package cloudinit

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// maxSize is EC2's limit on user data, before base64.
const maxSize = 16 << 10

//go:embed script.sh
var scriptTemplate string

// Render returns the user data for options that have passed Check.
func (o Options) Render(access report.HubAccess) (string, error) {
	text := o.section(access)
	switch o.Format {
	case YAML:
		text = "#cloud-config\n" + text
	case MIME:
		text = multipartMessage(text, o.Parts)
	case Script:
		text = o.script(text)
	}

	if len(text) > maxSize {
		what := fmt.Sprintf("the user data has %d bytes, and EC2 takes %d", len(text), maxSize)
		return "", fault.Usage(what, "move the bulk into the image")
	}
	return text, nil
}

// section returns the wgjoin: section. It relies on Go's quoting being YAML's too, which holds for the characters that
// an address, a label or a taint may have.
func (o Options) section(access report.HubAccess) string {
	var text strings.Builder
	text.WriteString("wgjoin:\n")
	text.WriteString("  cloud: aws\n")
	fmt.Fprintf(&text, "  hub: %q\n", access.Addresses())
	fmt.Fprintf(&text, "  hub-fingerprint: %s\n", access.Fingerprints())
	if access.Invite != "" {
		fmt.Fprintf(&text, "  invite: %s\n", access.Invite)
	}
	writeList(&text, settings.NodeLabel, o.Labels)
	writeList(&text, settings.NodeTaint, o.Taints)
	return text.String()
}

func writeList(text *strings.Builder, name settings.Name, items []string) {
	if len(items) == 0 {
		return
	}
	fmt.Fprintf(text, "  %s:\n", name)
	for _, item := range items {
		fmt.Fprintf(text, "    - %q\n", item)
	}
}

// script returns a shell script that downloads wgjoin, and joins with the settings in section.
func (o Options) script(section string) string {
	// {arch} closes the URL's quotes for as long as it takes to expand the script's variable.
	url := strings.ReplaceAll(shellQuote(o.URL), archPlaceholder, `'"$arch"'`)
	return strings.NewReplacer(
		"@URL@", url,
		"@SUMS@", strings.ToLower(strings.Join(o.SHA256, "|")),
		"@SETTINGS@\n", section,
	).Replace(scriptTemplate)
}

func shellQuote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Review reads rendered user data as a worker will, and returns the warnings that the worker would print. It fails if
// the operator's parts would keep a worker from joining. checkValues checks the meaning of a worker's settings.
func (o Options) Review(text string, checkValues func(settings.Layer) fault.Problems) ([]string, error) {
	if len(o.Parts) == 0 {
		return nil, nil
	}

	document := settings.ParseUserData([]byte(text))
	problems := slices.Concat(document.Problems, checkValues(document.Layer))
	if len(problems) > 0 {
		refusal := fault.From(problems)
		refusal.Fix = o.legend()
		return nil, refusal
	}

	var warnings []string
	for _, warning := range document.Warnings {
		warnings = append(warnings, fmt.Sprintf("%s (%s)", warning, o.legend()))
	}
	return warnings, nil
}

// legend says which file each part is, since a worker's messages know a part only by its number.
func (o Options) legend() string {
	names := []string{"part 1 is wgjoin's own"}
	for i, part := range o.Parts {
		names = append(names, fmt.Sprintf("part %d is %s", i+2, part.Name))
	}
	return strings.Join(names, ", ")
}
