// Package k3sinstall prepares a machine for a k3s agent: its provider ID, the
// install env, the checks that come before its start, and its binary. It starts nothing.
package k3sinstall

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/secret"
)

// Env is the install env: the one source of the agent's flags, which sh, systemd
// and the official installer all read alike.
type Env struct {
	Server string
	Token  Token
	// Args are the words after "agent".
	Args []string
	// Version and Channel tell the official installer what to download. They may be empty.
	Version Version
	Channel string
}

// Render returns the file's content. It fails if a value could be read in two ways.
func (e Env) Render() ([]byte, error) {
	for _, word := range append([]string{e.Server, e.Channel}, e.Args...) {
		if err := k3s.CheckText(word, false); err != nil {
			return nil, fmt.Errorf("%.100q %w", word, err)
		}
	}
	return []byte(e.text(e.Token.Reveal())), nil
}

// String returns the file's content with the token masked.
func (e Env) String() string { return e.text(secret.Mask) }

func (e Env) text(token string) string {
	var text strings.Builder
	for _, pair := range [][2]string{
		{"K3S_URL", e.Server},
		{"K3S_TOKEN", token},
		{"INSTALL_K3S_EXEC", strings.Join(append([]string{"agent"}, e.Args...), " ")},
		{"INSTALL_K3S_VERSION", e.Version.String()},
		{"INSTALL_K3S_CHANNEL", e.Channel},
	} {
		if pair[1] != "" {
			fmt.Fprintf(&text, "%s='%s'\n", pair[0], pair[1])
		}
	}
	return text.String()
}

// ProviderID is a Node's spec.providerID. It cannot change once the Node exists.
type ProviderID string

// EC2ProviderID returns the ID by which cluster-autoscaler looks an instance's Node up.
func EC2ProviderID(zone, instanceID string) ProviderID {
	return ProviderID("aws:///" + zone + "/" + instanceID)
}

var (
	notAllowed = regexp.MustCompile(`[^-0-9a-z]`)
	anyForm    = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://[A-Za-z0-9/_.:@=+-]+$`)
	// awsForm is cluster-autoscaler's pattern, less its tolerance of empty parts.
	awsForm = regexp.MustCompile(`^aws:///[-0-9a-z]+/[-0-9a-z]+(/[-0-9a-z.]+)?$`)
)

// ExternalProviderID makes up an ID for a machine outside EC2. cluster-autoscaler
// before 1.33 stops scaling altogether when a Node's ID is not in AWS's form.
func ExternalProviderID(nodeName string) ProviderID {
	name := notAllowed.ReplaceAllString(strings.ToLower(nodeName), "-")
	if strings.HasPrefix(name, "i-placeholder") { // the autoscaler's name for instances that are yet to start
		name = "node-" + name
	}
	return EC2ProviderID("external", name)
}

// ParseProviderID checks an ID that an operator gave.
func ParseProviderID(text string) (ProviderID, error) {
	isAWS := strings.HasPrefix(strings.ToLower(text), "aws:")
	if !anyForm.MatchString(text) || isAWS && !awsForm.MatchString(text) {
		return "", fmt.Errorf("%.100q is not a provider ID; "+
			"write aws:///<zone>/<instance id> in lower case, another provider's scheme://id, or none", text)
	}
	return ProviderID(text), nil
}
