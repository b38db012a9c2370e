package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/kube"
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
	// Server says that it lets a server in.
	Server bool `json:"server,omitempty"`
	// Spent says why it no longer serves, if it does not.
	Spent string `json:"-"`
}

// Invites is the result of `hub invite --list`.
type Invites []Invite

// WriteText prints a table.
func (invites Invites) WriteText(w io.Writer) {
	table := newTable(w)
	fmt.Fprintln(table, "ID\tSTATE\tUSED\tEXPIRES\tEPHEMERAL")
	for _, i := range invites {
		fmt.Fprintf(table, "%s\t%s\t%d of %s\t%s\t%t\n",
			i.ID, cmp.Or(i.Spent, pick(i.Server, "valid for a server", "valid")),
			i.Used, pick(i.Uses == 0, "any", fmt.Sprint(i.Uses)),
			pick(i.Expires.IsZero(), "never", i.Expires.Format(time.RFC3339)), i.Ephemeral)
	}
	_ = table.Flush()
}

// HubAccess is how a worker finds the hub. It holds a secret if Invite is set.
type HubAccess struct {
	Hub string `json:"hub"`
	// Hubs are all of a cluster's several, and empty for one.
	Hubs        []string             `json:"hubs,omitempty"`
	Fingerprint protocol.Fingerprint `json:"hub-fingerprint"`
	// Previous is the fingerprint from before a rotation, while that still serves.
	Previous protocol.Fingerprint `json:"previous-hub-fingerprint,omitempty"`
	Invite   string               `json:"invite,omitempty"`
	InviteID protocol.InviteID    `json:"invite-id,omitempty"`
}

// Addresses returns the value for hub.
func (a HubAccess) Addresses() string { return cmp.Or(strings.Join(a.Hubs, ","), a.Hub) }

// Fingerprints returns the value for hub-fingerprint. An older wgjoin is shown the previous key until that is retired.
func (a HubAccess) Fingerprints() string {
	return strings.TrimSuffix(string(a.Fingerprint+","+a.Previous), ",")
}

// Invitation is the result of `hub invite`.
type Invitation struct{ HubAccess }

// WriteText prints the line to paste. echo is built into shells, so the invite is in no process's arguments.
func (i Invitation) WriteText(w io.Writer) {
	flags := hubFlag(i.Hub)
	for _, other := range i.Hubs { // A wgjoin that takes no list heeds the last flag, which is the inviting hub's.
		if other != i.Hub {
			flags = hubFlag(other) + " " + flags
		}
	}
	fmt.Fprintf(w, "echo %s | sudo wgjoin up %s --hub-fingerprint %s --invite-file -\n",
		i.Invite, flags, i.Fingerprints())
}

func hubFlag(address string) string {
	return "--hub " + pick(strings.HasPrefix(address, "["), "'"+address+"'", address)
}

// ServerInvitation is the result of `hub invite --server`.
type ServerInvitation struct{ HubAccess }

// WriteText prints the line to paste, in which only the new server's address is left to fill in.
func (i ServerInvitation) WriteText(w io.Writer) {
	fmt.Fprintf(w, "echo %s | sudo wgjoin hub join %s --hub-fingerprint %s --invite-file - --public-address ADDRESS\n",
		i.Invite, hubFlag(i.Hub), i.Fingerprints())
}

// UserData is the result of `hub user-data`.
type UserData struct {
	HubAccess
	Text string `json:"user-data"`
}

// WriteText prints the user data itself.
func (u UserData) WriteText(w io.Writer) { fmt.Fprint(w, u.Text) }

// Roles is the result of `hub allow`.
type Roles []protocol.Role

// WriteText prints one role a line.
func (roles Roles) WriteText(w io.Writer) {
	for _, role := range roles {
		fmt.Fprintln(w, role)
	}
}

// HubSetup is the result of `hub init`, `hub restore` and `hub rotate-keys`.
type HubSetup struct {
	HubAccess
	DryRun  bool     `json:"dry-run"`
	Changes []string `json:"changes"`
	// Next is what is left for the operator to do.
	Next []string `json:"next"`
}

// WriteText prints what is left to do, after the plan if that was all.
func (s HubSetup) WriteText(w io.Writer) {
	summary := fmt.Sprintf("The hub is at %s, with fingerprint %s", s.Hub, s.Fingerprint)
	Outcome{s.DryRun, s.Changes, summary, s.Next}.WriteText(w)
}

// AWSIdentity is the result of `hub aws-identity`, and the Terraform module's input aws_identity. It holds no secret.
type AWSIdentity struct {
	Issuer string `json:"issuer"`
	// Bucket and Region are empty for an issuer that is not in a bucket.
	Bucket    string          `json:"bucket,omitempty"`
	Region    string          `json:"region,omitempty"`
	Discovery kube.Discovery  `json:"openid-configuration"`
	Keys      json.RawMessage `json:"jwks"`
	DryRun    bool            `json:"dry-run,omitempty"`
	Changes   []string        `json:"changes,omitempty"`
}

// WriteText prints the plan of a dry run, and otherwise JSON too, since that is what the module takes.
func (i AWSIdentity) WriteText(w io.Writer) {
	if i.DryRun {
		writeChanges(w, i.Changes)
	} else if text, err := json.MarshalIndent(i, "", "  "); err == nil {
		fmt.Fprintf(w, "%s\n", text)
	}
}
