package settings

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// Checker gathers the problems of one layer.
type Checker struct {
	Layer    Layer
	Problems fault.Problems
}

// Add records a problem with a setting. A nil err adds nothing.
func (c *Checker) Add(name Name, err error) {
	c.Problems.Add(string(name), c.Layer[name].Source, err)
}

// Field parses a setting, and gives the zero value if it is unset or has a problem.
func Field[T any](c *Checker, name Name, parse func(string) (T, error)) (none T) {
	value := c.Layer.Get(name)
	if len(value.Items) == 0 || value.Unreadable {
		return none
	}
	result, err := parse(value.Text())
	if name != WGConfig { // whose comments and hooks may hold anything
		err = cmp.Or(textfile.CheckFilled(strings.TrimSpace(value.Text())), err)
	}
	c.Add(name, err)
	if err != nil {
		return none
	}
	return result
}

// Items is Field for a list.
func Items[T any](c *Checker, name Name, parse func(string) (T, error)) (parsed []T) {
	for _, text := range c.Layer[name].Items {
		item, err := parse(text)
		c.Add(name, err)
		parsed = append(parsed, item)
	}
	return parsed
}

// Distinct is Field for each item of a list. It leaves out those that have a problem, or repeat another.
func Distinct[T comparable](c *Checker, name Name, parse func(string) (T, error)) (parsed []T) {
	for _, text := range c.Layer[name].Items {
		item, err := parse(text)
		err = cmp.Or(textfile.CheckFilled(text), err)
		c.Add(name, err)
		if err == nil && !slices.Contains(parsed, item) {
			parsed = append(parsed, item)
		}
	}
	return parsed
}

// Texts is the reverse of Items.
func Texts[T any](items []T) (texts []string) {
	for _, item := range items {
		texts = append(texts, fmt.Sprint(item))
	}
	return texts
}

// ParseURL leaves the text out of its errors, since a URL may hold a password.
func ParseURL(text string) (*url.URL, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" ||
		parsed.Hostname() == "" || strings.Contains(text, " ") {
		return nil, errors.New("is not a URL; write it as https://host/path")
	}
	if port := parsed.Port(); port != "" {
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return nil, errors.New("has a port outside 1 to 65535")
		}
	}
	return parsed, nil
}

var hostForm = regexp.MustCompile(`^([a-z0-9._-]+|\[[0-9a-f:.]+\])(:[0-9]+)?$`)

// ParseOrigin accepts a URL that has nothing after its host and port.
func ParseOrigin(text string) (*url.URL, bool) {
	parsed, err := ParseURL(strings.ToLower(strings.TrimRight(text, "/")))
	if err != nil || !hostForm.MatchString(parsed.Host) {
		return nil, false
	}
	origin := &url.URL{Scheme: parsed.Scheme, Host: parsed.Host}
	return origin, origin.String() == parsed.String()
}

var linkNameForm = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_=+.-]{0,14}$`)

// ParseLinkName checks a link's name as wg-quick does.
func ParseLinkName(text string) (string, error) {
	if !linkNameForm.MatchString(text) {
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

var channelForm = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,30}$`)

// ParseChannel reads the name of a k3s release channel.
func ParseChannel(text string) (string, error) {
	text = strings.ToLower(text)
	if !channelForm.MatchString(text) {
		return "", fmt.Errorf("%.40q is not a channel; give stable, latest or one such as v1.34", text)
	}
	return text, nil
}

// CloudChoice is a value of the cloud setting.
type CloudChoice string

// The values.
const (
	CloudAuto CloudChoice = "auto"
	CloudAWS  CloudChoice = "aws"
	CloudNone CloudChoice = "none"
)

// ParseCloud reads the cloud setting, in any letter case.
func ParseCloud(text string) (CloudChoice, error) {
	if value := CloudChoice(strings.ToLower(text)); value == CloudAuto || value == CloudAWS || value == CloudNone {
		return value, nil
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

// PortFrom returns a parser of ports, from 0 if that stands for none, or from 1.
func PortFrom(least int64) func(string) (int, error) {
	return func(text string) (int, error) {
		port, err := strconv.ParseInt(text, 0, 32)
		if err != nil || port < least || port > 65535 {
			return 0, fmt.Errorf("must be from %d to 65535", least)
		}
		return int(port), nil
	}
}
