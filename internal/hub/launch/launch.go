// Package launch writes a launch template's user data.
package launch

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// maxSize is EC2's limit, before base64.
const maxSize = 16 << 10

// Format is a form of user data.
type Format string

// The formats.
const (
	YAML   Format = "yaml"
	MIME   Format = "mime"
	Script Format = "script"
)

// Options say what the user data should hold beside the way to the hub.
type Options struct {
	Format         Format
	Labels, Taints []string
	// Parts are for MIME.
	Parts []Part
	// URL and SHA256 are for Script. Any one of the sums will do, so that one script serves both architectures.
	URL    string
	SHA256 []string
}

var (
	sumForm = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
	//go:embed script.sh
	script string
)

// Check reports every problem with the options.
func (o Options) Check() (problems fault.Problems) {
	need := func(ok bool, field, message string) {
		if !ok {
			problems.Add(field, "", errors.New(message))
		}
	}
	need(o.Format == YAML || o.Format == MIME || o.Format == Script, "format", "give yaml, mime or script")
	need(len(o.Parts) == 0 || o.Format == MIME, "include", "needs --format mime")
	seen := k3s.FlagSet{}
	for _, flag := range o.flags() {
		_, err := seen.Add(flag)
		problems.Add(string(flag.Name), "", errors.Join(flag.Check(false), err))
	}
	if o.Format != Script {
		need(o.URL == "" && len(o.SHA256) == 0, "binary-url", "needs --format script")
		return problems
	}
	_, err := settings.ParseURL(strings.ReplaceAll(o.URL, "{arch}", "amd64"))
	need(err == nil, "binary-url", "give the URL of the wgjoin binary; {arch} in it becomes amd64 or arm64")
	need(len(o.SHA256) > 0, "binary-sha256", "is missing; give the binary's SHA-256, once for each architecture")
	for _, sum := range o.SHA256 {
		need(sumForm.MatchString(sum), "binary-sha256", "must be 64 hex digits")
	}
	return problems
}

func (o Options) flags() (flags []k3s.Flag) {
	for _, label := range o.Labels {
		flags = append(flags, k3s.Flag{Name: k3s.FlagNodeLabel, Value: label})
	}
	for _, taint := range o.Taints {
		flags = append(flags, k3s.Flag{Name: k3s.FlagNodeTaint, Value: taint})
	}
	return flags
}

// Render returns the user data for options that passed Check.
func (o Options) Render(access report.HubAccess) (string, error) {
	text := fmt.Sprintf("wgjoin:\n  cloud: aws\n  hub: %q\n  hub-fingerprint: %s\n",
		access.Addresses(), access.Fingerprints())
	if access.Invite != "" {
		text += "  invite: " + access.Invite + "\n"
	}
	text += list(settings.NodeLabel, o.Labels) + list(settings.NodeTaint, o.Taints)
	switch o.Format {
	case YAML:
		text = "#cloud-config\n" + text
	case MIME:
		text = multipart(text, o.Parts)
	case Script:
		text = strings.NewReplacer(
			"@URL@", strings.ReplaceAll("'"+strings.ReplaceAll(o.URL, "'", `'\''`)+"'", "{arch}", `'"$arch"'`),
			"@SUMS@", strings.ToLower(strings.Join(o.SHA256, "|")),
			"@SETTINGS@\n", text,
		).Replace(script)
	}
	if len(text) > maxSize {
		what := fmt.Sprintf("the user data has %d bytes, and EC2 takes %d", len(text), maxSize)
		return "", fault.Usage(what, "move the bulk into the image")
	}
	return text, nil
}

// list relies on Go's quoting being YAML's, which holds for what a label or taint may contain.
func list(name settings.Name, items []string) (text string) {
	for _, item := range items {
		text = cmp.Or(text, "  "+string(name)+":\n") + fmt.Sprintf("    - %q\n", item)
	}
	return text
}

// Review reads rendered user data as a worker will, and refuses it if the operator's parts would keep a worker from
// joining. judge checks the meaning of the settings.
func (o Options) Review(text string, judge func(settings.Layer) fault.Problems) (warnings []string, _ error) {
	if len(o.Parts) == 0 {
		return nil, nil
	}
	document := settings.ParseUserData([]byte(text))
	names := []string{"part 1 is wgjoin's own"}
	for i, part := range o.Parts {
		names = append(names, fmt.Sprintf("part %d is %s", i+2, part.Name))
	}
	legend := strings.Join(names, ", ")
	if err := slices.Concat(document.Problems, judge(document.Layer)).Err(); err != nil {
		refusal := fault.From(err)
		refusal.Fix = legend
		return nil, refusal
	}
	for _, warning := range document.Warnings {
		warnings = append(warnings, warning+" ("+legend+")")
	}
	return warnings, nil
}
