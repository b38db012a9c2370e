package settings

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// These are the parsers for values that several settings, or both sides, have. Each fits Field.

const (
	digits       = "0123456789"
	lowerLetters = "abcdefghijklmnopqrstuvwxyz"
	upperLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	lowerAlnum   = lowerLetters + digits
	alnum        = upperLetters + lowerAlnum
)

// consistsOf reports whether text has at least one character, and none that is not in allowed.
func consistsOf(text, allowed string) bool {
	return text != "" && strings.Trim(text, allowed) == ""
}

// ParseURL reads an HTTP or HTTPS URL. It leaves the text out of its errors, since a URL may hold a password.
func ParseURL(text string) (*url.URL, error) {
	parsed, err := url.Parse(text)
	if err != nil || !isHTTP(parsed) || strings.Contains(text, " ") {
		return nil, errors.New("is not a URL; write it as https://host/path")
	}
	if parsed.Port() == "" {
		return parsed, nil
	}

	port, err := strconv.ParseUint(parsed.Port(), 10, 16)
	if err != nil || port == 0 {
		return nil, errors.New("has a port outside 1 to 65535")
	}
	return parsed, nil
}

func isHTTP(u *url.URL) bool {
	return (u.Scheme == "https" || u.Scheme == "http") && u.Hostname() != ""
}

// hostAndPort is a name or an IPv4 address, or an IPv6 address in brackets, with or without a port.
var hostAndPort = regexp.MustCompile(`^([a-z0-9._-]+|\[[0-9a-f:.]+\])(:[0-9]+)?$`)

// ParseOrigin accepts a URL that has nothing but a scheme, a host and a port.
func ParseOrigin(text string) (*url.URL, bool) {
	parsed, err := ParseURL(strings.ToLower(strings.TrimRight(text, "/")))
	if err != nil || !hostAndPort.MatchString(parsed.Host) {
		return nil, false
	}
	origin := &url.URL{Scheme: parsed.Scheme, Host: parsed.Host}
	return origin, origin.String() == parsed.String()
}

// ParseLinkName checks a link's name as wg-quick does.
func ParseLinkName(text string) (string, error) {
	const maxLength = 15
	if len(text) > maxLength || !consistsOf(text, alnum+"_=+.-") || !consistsOf(text[:1], alnum+"_") {
		return "", fmt.Errorf("%.30q is not a link's name; use up to 15 letters, digits and _=+.-, such as wg0", text)
	}
	return text, nil
}

// ParseMTU reads a tunnel's MTU.
func ParseMTU(text string) (int, error) {
	mtu, err := strconv.Atoi(text)
	if err != nil || mtu < 576 || mtu > 65535 {
		return 0, fmt.Errorf("%.30q is not a number from 576 to 65535; 1420 suits a 1500-byte path", text)
	}
	return mtu, nil
}

// ParseChannel reads the name of a k3s release channel.
func ParseChannel(text string) (string, error) {
	const maxLength = 31
	text = strings.ToLower(text)
	if len(text) > maxLength || !consistsOf(text, lowerAlnum+".-") || !consistsOf(text[:1], lowerAlnum) {
		return "", fmt.Errorf("%.40q is not a channel; give stable, latest or one such as v1.34", text)
	}
	return text, nil
}

// CloudChoice is a value of the cloud setting.
type CloudChoice string

// CloudAuto goes by the firmware, and with CloudNone IMDS is never asked.
const (
	CloudAuto CloudChoice = "auto"
	CloudAWS  CloudChoice = "aws"
	CloudNone CloudChoice = "none"
)

// ParseCloud reads the cloud setting, in any letter case.
func ParseCloud(text string) (CloudChoice, error) {
	choice := CloudChoice(strings.ToLower(text))
	switch choice {
	case CloudAuto, CloudAWS, CloudNone:
		return choice, nil
	}
	return "", fmt.Errorf("%.30q is not one of auto, aws and none", text)
}

// ParseBool reads true or false, as flags and YAML spell them.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.30q is neither true nor false", text)
}

// ParseDuration reads a length of time that is not negative.
func ParseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(strings.ToLower(text))
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%.30q is not a length of time; give one with its unit, such as 90s or 10m", text)
	}
	return duration, nil
}

// PortFrom returns a parser of port numbers. least is 1, or 0 for a setting in which 0 turns the port off.
func PortFrom(least int64) func(string) (int, error) {
	return func(text string) (int, error) {
		port, err := strconv.ParseInt(text, 0, 32)
		if err != nil || port < least || port > 65535 {
			return 0, fmt.Errorf("must be from %d to 65535", least)
		}
		return int(port), nil
	}
}
