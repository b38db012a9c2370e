package k3s

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// FlagName is a flag's long name without dashes.
type FlagName string

// The flags that wgjoin sets or reads.
const (
	FlagServer            FlagName = "server"
	FlagToken             FlagName = "token"
	FlagTokenFile         FlagName = "token-file"
	FlagNodeName          FlagName = "node-name"
	FlagWithNodeID        FlagName = "with-node-id"
	FlagNodeIP            FlagName = "node-ip"
	FlagNodeExternalIP    FlagName = "node-external-ip"
	FlagFlannelIface      FlagName = "flannel-iface"
	FlagNodeLabel         FlagName = "node-label"
	FlagNodeTaint         FlagName = "node-taint"
	FlagKubeletArg        FlagName = "kubelet-arg"
	FlagAPIServerArg      FlagName = "kube-apiserver-arg"
	FlagProviderConfig    FlagName = "image-credential-provider-config"
	FlagProviderBinDir    FlagName = "image-credential-provider-bin-dir"
	FlagDataDir           FlagName = "data-dir"
	FlagConfig            FlagName = "config"
	FlagTLSSAN            FlagName = "tls-san"
	FlagAdvertiseAddress  FlagName = "advertise-address"
	FlagBindAddress       FlagName = "bind-address"
	FlagHTTPSListenPort   FlagName = "https-listen-port"
	FlagClusterCIDR       FlagName = "cluster-cidr"
	FlagServiceCIDR       FlagName = "service-cidr"
	FlagClusterInit       FlagName = "cluster-init"
	FlagDisableAgent      FlagName = "disable-agent"
	FlagFlannelBackend    FlagName = "flannel-backend"
	FlagFlannelExternalIP FlagName = "flannel-external-ip"
	FlagVPNAuth           FlagName = "vpn-auth"
	FlagVPNAuthFile       FlagName = "vpn-auth-file"
	// FlagProviderID is no flag of k3s's. It is the Subject of --kubelet-arg=provider-id=...
	FlagProviderID FlagName = "provider-id"
)

// Flag is one argument in the form --name or --name=value.
type Flag struct {
	Name  FlagName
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
func (f Flag) Secret() bool { return f.Name == FlagToken || f.Name == FlagVPNAuth }

// On reports whether a switch is on, as k3s reads its value.
func (f Flag) On() bool {
	on, _ := strconv.ParseBool(f.Value) // k3s would not start with any other.
	return on || f.Bare
}

// CheckVPN fails for the flags that give k3s a VPN of its own.
func (f Flag) CheckVPN() error {
	if f.Name != FlagVPNAuth && f.Name != FlagVPNAuthFile || f.Value == "" {
		return nil
	}
	return fmt.Errorf("%s has k3s join Tailscale and move its node-ip and flannel there, "+
		"where pods cannot reach those on the tunnel; remove it", f.Name)
}

// Argument takes apart the value of a flag such as --kubelet-arg. The name loses its dashes, and any + or - with which
// k3s is told to keep its own value too.
func (f Flag) Argument() (name, value string) {
	name, value, _ = strings.Cut(strings.TrimLeft(f.Value, "-"), "=")
	return strings.TrimRight(name, "+-"), value
}

// Arguments returns the values that flags of this kind, such as --kubelet-arg, give to one argument.
func Arguments(flags []Flag, kind FlagName, name string) (values []string) {
	for _, flag := range flags {
		if key, value := flag.Argument(); flag.Name == kind && key == name {
			values = append(values, value)
		}
	}
	return values
}

// Subject returns what the flag sets and to what, seeing through --kubelet-arg
// where that sets the node's identity.
func (f Flag) Subject() (FlagName, string) {
	if f.Name == FlagKubeletArg {
		switch key, value := f.Argument(); key {
		case "provider-id":
			return FlagProviderID, value
		case "node-ip":
			return FlagNodeIP, value
		case "hostname-override":
			return FlagNodeName, value
		}
	}
	return f.Name, f.Value
}

// LastFlag returns the value of the last flag with this subject, or "".
func LastFlag(flags []Flag, subject FlagName) string {
	for _, flag := range slices.Backward(flags) {
		if name, value := flag.Subject(); name == subject {
			return value
		}
	}
	return ""
}

var (
	nameForm   = regexp.MustCompile(`^--?([A-Za-z][A-Za-z0-9_-]*)$`)
	shortNames = map[string]FlagName{
		"s": FlagServer, "t": FlagToken, "i": FlagNodeIP, "d": FlagDataDir, "c": FlagConfig,
	}
)

// ParseFlags reads command-line words, in which a value may follow its flag as a word of
// its own. The subcommand "agent" is skipped. Labels and taints are split at commas.
func ParseFlags(words []string) ([]Flag, error) {
	role, at := findRole(words)
	if role == RoleServer {
		return nil, errors.New("starts with server, but wgjoin joins agents; remove that word and any server flags")
	}
	return parseFlags(words, at)
}

// parseFlags takes the index of the subcommand, or -1.
func parseFlags(words []string, subcommand int) (flags []Flag, _ error) {
	for i := 0; i < len(words); i++ {
		if i == subcommand {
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
			name = FlagName(match[1])
		}
		// The value of a --*-arg flag is itself a flag, with or without its dashes.
		takesFlag := strings.HasSuffix(string(name), "-arg")
		if !hasValue && i+1 < len(words) && i+1 != subcommand &&
			(takesFlag || !strings.HasPrefix(words[i+1], "-")) {
			i++
			value, hasValue = words[i], true
		}
		if name == FlagNodeLabel || name == FlagNodeTaint {
			for item := range strings.SplitSeq(value, ",") {
				flags = append(flags, Flag{Name: name, Value: item})
			}
			continue
		}
		flags = append(flags, Flag{Name: name, Value: value, Bare: !hasValue})
	}
	return flags, nil
}

// key returns what two flags have in common when only one of them can be in force:
// a label's key, a taint's key and effect, or else the whole flag.
func (f Flag) key() string {
	key, _, _ := strings.Cut(f.Value, "=")
	switch f.Name {
	case FlagNodeLabel:
		return "label " + key
	case FlagNodeTaint:
		key, _, _ = strings.Cut(key, ":")
		return "taint " + key + ":" + f.Value[strings.LastIndex(f.Value, ":")+1:]
	default:
		return f.String()
	}
}

// Rivals reports whether only one of the two flags can be in force.
func (f Flag) Rivals(other Flag) bool { return f.key() == other.key() }

// FlagSet holds flags that can all be in force together.
type FlagSet map[string]Flag

// Add reports whether the flag is new. It fails if it contradicts one that is there.
func (s FlagSet) Add(flag Flag) (added bool, _ error) {
	first, twice := s[flag.key()]
	if twice && first != flag {
		return false, fmt.Errorf("%q and %q contradict each other; keep one", first.Value, flag.Value)
	}
	s[flag.key()] = flag
	return !twice, nil
}
