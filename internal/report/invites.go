package report

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Invite is an invite without its secret.
type Invite struct {
	ID protocol.InviteID `json:"id"`
	// Uses is 0, and Expires zero, where there is no limit.
	Uses      int       `json:"uses"`
	Used      int       `json:"used"`
	Expires   time.Time `json:"expires,omitzero"`
	Ephemeral bool      `json:"ephemeral"`
	Revoked   bool      `json:"revoked"`
	// Server says that the invite admits a server, and not a worker.
	Server bool `json:"server,omitempty"`
	// Spent says why the invite can no longer be used. It is empty for a valid invite.
	Spent string `json:"-"`
}

func (i Invite) state() string {
	switch {
	case i.Spent != "":
		return i.Spent
	case i.Server:
		return "valid for a server"
	default:
		return "valid"
	}
}

func (i Invite) usage() string {
	if i.Uses == 0 {
		return fmt.Sprintf("%d of any", i.Used)
	}
	return fmt.Sprintf("%d of %d", i.Used, i.Uses)
}

func (i Invite) expiry() string {
	if i.Expires.IsZero() {
		return "never"
	}
	return i.Expires.Format(time.RFC3339)
}

// Invites is the result of `hub invite --list`.
type Invites []Invite

// WriteText prints a table.
func (invites Invites) WriteText(w io.Writer) {
	table := newTable(w)
	fmt.Fprintln(table, "ID\tSTATE\tUSED\tEXPIRES\tEPHEMERAL")
	for _, i := range invites {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%t\n", i.ID, i.state(), i.usage(), i.expiry(), i.Ephemeral)
	}
	_ = table.Flush()
}

// Invitation is the result of `hub invite`.
type Invitation struct {
	HubAccess
}

// WriteText prints the line to paste, which names the inviting hub first. echo is built into shells, so the invite is
// in no process's arguments.
func (i Invitation) WriteText(w io.Writer) {
	flags := []string{hubFlag(i.Hub)}
	for _, other := range i.Hubs {
		if other != i.Hub {
			flags = append(flags, hubFlag(other))
		}
	}
	fmt.Fprintf(w, "echo %s | sudo wgjoin up %s --hub-fingerprint %s --invite-file -\n",
		i.Invite, strings.Join(flags, " "), i.Fingerprints())
}

// hubFlag quotes an IPv6 address, whose brackets a shell would take for a pattern.
func hubFlag(address string) string {
	if strings.HasPrefix(address, "[") {
		return "--hub '" + address + "'"
	}
	return "--hub " + address
}

// ServerInvitation is the result of `hub invite --server`.
type ServerInvitation struct {
	HubAccess
}

// WriteText prints the line to paste, in which only the new server's address is left to fill in.
func (i ServerInvitation) WriteText(w io.Writer) {
	fmt.Fprintf(w, "echo %s | sudo wgjoin hub join %s --hub-fingerprint %s --invite-file - --public-address ADDRESS\n",
		i.Invite, hubFlag(i.Hub), i.Fingerprints())
}
