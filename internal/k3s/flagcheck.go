package k3s

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// systemdSpecifier matches what systemd would expand in a unit file, such as %n.
var systemdSpecifier = regexp.MustCompile(`%[A-Za-z%]`)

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
	case forInstaller && systemdSpecifier.MatchString(text):
		holds = "a % before a letter or %"
	default:
		return nil
	}
	return fmt.Errorf("holds %s, which the install env cannot carry", holds)
}

// isNoncharacter matches the code points that Go takes for valid UTF-8 and systemd does not.
func isNoncharacter(r rune) bool {
	return unicode.Is(unicode.Noncharacter_Code_Point, r)
}

// Check fails if the install env cannot carry the flag, or the kubelet would refuse it.
func (f Flag) Check(forInstaller bool) error {
	if err := f.CheckVPN(); err != nil {
		return err
	}
	if f.Secret() {
		return fmt.Errorf("--%s would put a secret in k3s's arguments; "+
			"use the token setting, or /etc/rancher/k3s/config.yaml", f.Name)
	}
	if err := f.checkValue(); err != nil {
		return fmt.Errorf("%.100q: %w", f.Value, err)
	}
	if err := CheckText(f.String(), forInstaller); err != nil {
		return fmt.Errorf("%.100q %w; set it in /etc/rancher/k3s/config.yaml instead", f.String(), err)
	}
	return nil
}

// CheckVPN fails for the flags that give k3s a VPN of its own.
func (f Flag) CheckVPN() error {
	isVPNFlag := f.Name == FlagVPNAuth || f.Name == FlagVPNAuthFile
	if !isVPNFlag || f.Value == "" {
		return nil
	}
	return fmt.Errorf("%s has k3s join Tailscale and move its node-ip and flannel there, "+
		"where pods cannot reach those on the tunnel; remove it", f.Name)
}

// checkValue checks the values that k3s hands to the kubelet.
func (f Flag) checkValue() error {
	switch f.Name {
	case FlagNodeLabel:
		return checkLabel(f.Value)
	case FlagNodeTaint:
		return checkTaint(f.Value)
	case FlagKubeletArg:
		return checkKubeletArg(f.Value)
	default:
		return nil
	}
}

var kubeletArgForm = regexp.MustCompile(`^(--)?[a-z][a-z0-9_-]*\+?(=|$)`)

func checkKubeletArg(arg string) error {
	if !kubeletArgForm.MatchString(arg) {
		return errors.New("write a kubelet argument as name=value")
	}
	labels, setsLabels := strings.CutPrefix(strings.TrimPrefix(arg, "--"), "node-labels=")
	if setsLabels && labels != "" {
		return errors.New("this would replace the labels that k3s and wgjoin set; use node-label")
	}
	return nil
}
