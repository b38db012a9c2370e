// Package launch writes a launch template's user data.
package launch

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"regexp"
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

// Part is one of the operator's own cloud-init files.
type Part struct{ Name, Text string }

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
	for _, part := range o.Parts {
		need(part.Name == "" || partType(part.Text) != "", "include", part.Name+" starts with none of "+
			"#cloud-config, #!, #cloud-boothook and ## template: jinja, so cloud-init would ignore it")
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
	text := fmt.Sprintf("wgjoin:\n  cloud: aws\n  hub: %q\n  hub-fingerprint: %s\n", access.Hub, access.Fingerprint)
	if access.Invite != "" {
		text += "  invite: " + access.Invite + "\n"
	}
	text += list(settings.NodeLabel, o.Labels) + list(settings.NodeTaint, o.Taints)
	switch o.Format {
	case YAML:
		text = "#cloud-config\n" + text
	case MIME:
		text = o.multipart(text)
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

func partType(text string) string {
	for start, mediaType := range map[string]string{
		"#cloud-config": "text/cloud-config", "#!": "text/x-shellscript",
		"#cloud-boothook": "text/cloud-boothook", "## template: jinja": "text/jinja2",
	} {
		if strings.HasPrefix(text, start) {
			return mediaType
		}
	}
	return ""
}

// multipart gives our part a type of its own, so that cloud-init does not merge it with the operator's.
func (o Options) multipart(ours string) string {
	// A boundary that is a hash of the parts cannot occur in them, and is the same each time.
	boundary := fmt.Sprintf("wgjoin-%.8x", sha256.Sum256(fmt.Append(nil, ours, o.Parts)))
	text := fmt.Sprintf("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=%q\n\n", boundary)
	add := func(mediaType, body string) {
		text += fmt.Sprintf("--%s\nContent-Type: %s; charset=utf-8\n\n%s\n", boundary, mediaType, body)
	}
	add("application/x-wgjoin+yaml", ours)
	for _, part := range o.Parts {
		add(partType(part.Text), part.Text)
	}
	return text + "--" + boundary + "--\n"
}
