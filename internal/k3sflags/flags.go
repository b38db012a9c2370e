// Package k3sflags parses and checks the flags of `k3s agent`.
package k3sflags

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Name is a flag's long name without dashes.
type Name string

// The flags that wgjoin sets or reads.
const (
	Server            Name = "server"
	Token             Name = "token"
	TokenFile         Name = "token-file"
	NodeName          Name = "node-name"
	WithNodeID        Name = "with-node-id"
	NodeIP            Name = "node-ip"
	NodeExternalIP    Name = "node-external-ip"
	FlannelIface      Name = "flannel-iface"
	NodeLabel         Name = "node-label"
	NodeTaint         Name = "node-taint"
	KubeletArg        Name = "kubelet-arg"
	DataDir           Name = "data-dir"
	Config            Name = "config"
	TLSSAN            Name = "tls-san"
	AdvertiseAddress  Name = "advertise-address"
	BindAddress       Name = "bind-address"
	HTTPSListenPort   Name = "https-listen-port"
	ClusterCIDR       Name = "cluster-cidr"
	ServiceCIDR       Name = "service-cidr"
	ClusterInit       Name = "cluster-init"
	DisableAgent      Name = "disable-agent"
	FlannelBackend    Name = "flannel-backend"
	FlannelExternalIP Name = "flannel-external-ip"
	// ProviderID is no flag of k3s's. It is the Subject of --kubelet-arg=provider-id=...
	ProviderID Name = "provider-id"
)

// Flag is one argument in the form --name or --name=value.
type Flag struct {
	Name  Name
	Value string
	// Bare says that the flag has no value, which differs from an empty one.
	Bare bool
}

func (f Flag) String() string {
	if f.Bare {
		return "--" + string(f.Name)
	}
	return "--" + string(f.Name) + "=" + f.Value
}

// Secret reports whether the flag's value must stay out of arguments and messages.
func (f Flag) Secret() bool { return f.Name == Token || f.Name == "vpn-auth" }

// Subject returns what the flag sets and to what, seeing through --kubelet-arg
// where that sets the node's identity.
func (f Flag) Subject() (Name, string) {
	if f.Name == KubeletArg {
		key, value, _ := strings.Cut(strings.TrimLeft(f.Value, "-"), "=")
		switch strings.TrimRight(key, "+-") {
		case "provider-id":
			return ProviderID, value
		case "node-ip":
			return NodeIP, value
		case "hostname-override":
			return NodeName, value
		}
	}
	return f.Name, f.Value
}

// Last returns the value of the last flag with this subject, or "".
func Last(flags []Flag, subject Name) string {
	for _, flag := range slices.Backward(flags) {
		if name, value := flag.Subject(); name == subject {
			return value
		}
	}
	return ""
}

var (
	nameForm   = regexp.MustCompile(`^--?([A-Za-z][A-Za-z0-9_-]*)$`)
	shortNames = map[string]Name{"s": Server, "t": Token, "i": NodeIP, "d": DataDir, "c": Config}
)

// Parse reads command-line words, in which a value may follow its flag as a word of
// its own. A leading "agent" is skipped. Labels and taints are split at commas.
func Parse(words []string) ([]Flag, error) {
	if len(words) > 0 && words[0] == "server" {
		return nil, errors.New("starts with server, but wgjoin joins agents; remove that word and any server flags")
	}
	var flags []Flag
	for i := 0; i < len(words); i++ {
		if i == 0 && words[i] == "agent" {
			continue
		}
		head, value, hasValue := strings.Cut(words[i], "=")
		match := nameForm.FindStringSubmatch(head)
		if match == nil {
			// The word is not repeated: it may be a token that lost its flag.
			return nil, fmt.Errorf("argument %d is not a flag; write each as --name or --name=value", i+1)
		}
		name, short := shortNames[match[1]]
		if !short {
			name = Name(match[1])
		}
		// The value of a --*-arg flag is itself a flag, with or without its dashes.
		if !hasValue && i+1 < len(words) && (!strings.HasPrefix(words[i+1], "-") || strings.HasSuffix(string(name), "-arg")) {
			i++
			value, hasValue = words[i], true
		}
		if name == NodeLabel || name == NodeTaint {
			for item := range strings.SplitSeq(value, ",") {
				flags = append(flags, Flag{Name: name, Value: item})
			}
			continue
		}
		flags = append(flags, Flag{Name: name, Value: value, Bare: !hasValue})
	}
	return flags, nil
}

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
	if f.Secret() {
		return fmt.Errorf("--%s would put a secret in k3s's arguments; use the token setting, or /etc/rancher/k3s/config.yaml", f.Name)
	}
	var err error
	switch f.Name {
	case NodeLabel:
		err = checkLabel(f.Value)
	case NodeTaint:
		err = checkTaint(f.Value)
	case KubeletArg:
		err = checkKubeletArg(f.Value)
	default:
	}
	if err != nil {
		return fmt.Errorf("%.100q: %w", f.Value, err)
	}
	if err := CheckText(f.String(), forInstaller); err != nil {
		return fmt.Errorf("%.100q %w; set it in /etc/rancher/k3s/config.yaml instead", f.String(), err)
	}
	return nil
}

// Key returns what two flags have in common when only one of them can be in force:
// a label's key, a taint's key and effect, or else the whole flag.
func (f Flag) Key() string {
	key, _, _ := strings.Cut(f.Value, "=")
	switch f.Name {
	case NodeLabel:
		return "label " + key
	case NodeTaint:
		key, _, _ = strings.Cut(key, ":")
		return "taint " + key + ":" + f.Value[strings.LastIndex(f.Value, ":")+1:]
	default:
		return f.String()
	}
}
