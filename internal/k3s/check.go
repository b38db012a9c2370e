package k3s

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

var specifier = regexp.MustCompile(`%[A-Za-z%]`)

// CheckText fails unless sh and systemd both read text, unescaped between single
// quotes, as one and the same word. The official installer copies words into a
// unit file, where systemd expands $ and %, so forInstaller refuses those too.
func CheckText(text string, forInstaller bool) error {
	var holds string
	switch {
	case !utf8.ValidString(text) || strings.ContainsFunc(text, isNoncharacter):
		holds = "bytes that are not UTF-8 text"
	case strings.ContainsFunc(text, unicode.IsSpace):
		holds = "whitespace"
	case strings.ContainsFunc(text, unicode.IsControl):
		holds = "a control character"
	case strings.ContainsAny(text, `'"`):
		holds = "a quote"
	case strings.Contains(text, `\`):
		holds = "a backslash"
	case forInstaller && strings.Contains(text, "$"):
		holds = "a $"
	case forInstaller && specifier.MatchString(text):
		holds = "a % before a letter or %"
	default:
		return nil
	}
	return fmt.Errorf("holds %s, which the install env cannot carry", holds)
}

// isNoncharacter matches what systemd's own UTF-8 check refuses beyond Go's.
func isNoncharacter(r rune) bool { return unicode.Is(unicode.Noncharacter_Code_Point, r) }

// Check fails if the install env cannot carry the flag, or the kubelet would refuse it.
func (f Flag) Check(forInstaller bool) error {
	if err := f.CheckVPN(); err != nil {
		return err
	}
	if f.Secret() {
		return fmt.Errorf("--%s would put a secret in k3s's arguments; "+
			"use the token setting, or /etc/rancher/k3s/config.yaml", f.Name)
	}
	var err error
	switch f.Name {
	case FlagNodeLabel:
		err = checkLabel(f.Value)
	case FlagNodeTaint:
		err = checkTaint(f.Value)
	case FlagKubeletArg:
		err = checkKubeletArg(f.Value)
	}
	if err != nil {
		return fmt.Errorf("%.100q: %w", f.Value, err)
	}
	if err := CheckText(f.String(), forInstaller); err != nil {
		return fmt.Errorf("%.100q %w; set it in /etc/rancher/k3s/config.yaml instead", f.String(), err)
	}
	return nil
}
