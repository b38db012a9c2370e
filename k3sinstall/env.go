// Package k3sinstall prepares a machine for a k3s agent: its provider ID, the
// install env, the checks that come before its start, and its binary. It starts nothing.
package k3sinstall

import (
	"fmt"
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
	set := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%s='%s'\n", name, value)
		}
	}

	command := append([]string{"agent"}, e.Args...)
	set("K3S_URL", e.Server)
	set("K3S_TOKEN", token)
	set("INSTALL_K3S_EXEC", strings.Join(command, " "))
	set("INSTALL_K3S_VERSION", e.Version.String())
	set("INSTALL_K3S_CHANNEL", e.Channel)
	return text.String()
}
