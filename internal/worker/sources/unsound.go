package sources

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"strings"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/settings/userdata"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
)

// Unsound is Load's error for settings that cannot be used, and that still say where their hub is.
type Unsound struct {
	error
	Problems     fault.Problems
	Hubs         []string
	Fingerprints []protocol.Fingerprint
	Name         string
	Instance     cloud.Instance
}

func (u *Unsound) Unwrap() error { return u.error }

var (
	hubLine        = regexp.MustCompile(`(?im)^[ \t]*["']?hub["']?[ \t]*:([^\r\n#]*(\s+- [^\r\n#]*)*)`)
	anyFingerprint = regexp.MustCompile(`(?im)^[ \t]*["']?hub[\w-]*["']?[ \t]*:[ \t\["']*(sha256:[^\r\n]*)`)
)

// withHub makes err an Unsound if it can. Where the user data is no YAML or has a key wrong, its lines are searched.
func withHub(err error, cfg spec.Settings, instance cloud.Instance) error {
	problems, refused := errors.AsType[fault.Problems](err)
	if !refused {
		return err
	}
	hostname, _ := os.Hostname() // The hub refuses a report with no name.
	u := &Unsound{err, problems, cfg.Hubs, nil, cmp.Or(cfg.NodeName, instance.ID, strings.ToLower(hostname)), instance}
	texts := settings.Texts(cfg.Fingerprints)
	parts, _ := userdata.Documents(instance.UserData) // That it cannot be unwrapped is among the problems.
	for _, part := range parts {
		if match := hubLine.FindStringSubmatch(part.Text); match != nil && u.Hubs == nil {
			u.Hubs = hubsIn(match[1])
		}
		if match := anyFingerprint.FindStringSubmatch(part.Text); match != nil {
			between := func(r rune) bool { return strings.ContainsRune(`,"' ]`, r) }
			texts = append(texts, strings.FieldsFunc(match[1], between)...)
		}
	}
	for _, text := range texts {
		if fingerprint, err := protocol.ParseFingerprint(text); err == nil {
			u.Fingerprints = append(u.Fingerprints, fingerprint)
		}
	}
	if u.Hubs == nil || len(u.Fingerprints) == 0 {
		return err
	}
	if Idle(err) {
		u.Problems = fault.Problems{{Field: "user data", Message: "names a hub, but not under a top-level wgjoin: key"}}
	}
	return u
}

// hubsIn returns the addresses in what follows a hub: key, in any of YAML's forms for a text or a list.
func hubsIn(text string) (hubs []string) {
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",\"' \t\r\n", r) }) {
		hub, err := protocol.ParseAddress(word)
		if err != nil { // The brackets may be a list's, not those of an IPv6 address.
			hub, err = protocol.ParseAddress(strings.Trim(word, "[]"))
		}
		if err == nil {
			hubs = append(hubs, hub)
		}
	}
	return hubs
}
