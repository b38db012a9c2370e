package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// MemberState is where a node stands with the hub.
type MemberState string

// The states. The last two are history.
const (
	Joining  MemberState = "joining"
	Ready    MemberState = "ready"
	NotReady MemberState = "not-ready"
	Leaving  MemberState = "leaving"
	Gone     MemberState = "gone"
	Refused  MemberState = "refused"
)

// Member is a node that the hub knows or knew.
type Member struct {
	Name       string              `json:"name"`
	Address    netip.Addr          `json:"address"`
	State      MemberState         `json:"state"`
	InstanceID string              `json:"instance-id,omitempty"`
	ProviderID string              `json:"provider-id,omitempty"`
	Role       protocol.Role       `json:"role,omitempty"`
	Invite     protocol.InviteID   `json:"invite-id,omitempty"`
	Ephemeral  bool                `json:"ephemeral"`
	Handshake  time.Time           `json:"last-handshake,omitzero"`
	Enrolled   time.Time           `json:"enrolled,omitzero"`
	Joined     time.Time           `json:"joined,omitzero"`
	Ended      time.Time           `json:"ended,omitzero"`
	Step       progress.Step       `json:"last-step,omitempty"`
	Notice     protocol.NoticeKind `json:"notice,omitempty"`
	// CertificateExpires is that of its kubelet.
	CertificateExpires time.Time `json:"certificate-expires,omitzero"`
	// InstanceState is "running" or "stopped" for a node that the hub does not hear, if AWS says so.
	InstanceState string `json:"instance-state,omitempty"`
	// Unreachable says that it is the former.
	Unreachable bool `json:"unreachable,omitempty"`
	// Error is also why a node is gone or was refused.
	Error string `json:"last-error,omitempty"`
}

// Members is the result of `hub nodes`.
type Members []Member

// WriteText prints a table.
func (members Members) WriteText(w io.Writer) {
	table := newTable(w)
	fmt.Fprintln(table, "NAME\tINSTANCE\tADDRESS\tSTATE\tHANDSHAKE\tJOINED\tLAST ERROR")
	for _, m := range members {
		address, state, joined := "-", string(m.State), "-"
		if m.Address.IsValid() {
			address = m.Address.String()
		}
		switch {
		case m.Unreachable:
			state = "unreachable"
		case m.InstanceState != "":
			state = m.InstanceState
		case m.State == Joining && m.Step != "":
			state += " (" + string(m.Step) + ")"
		case !m.Ended.IsZero():
			state += " " + ago(m.Ended)
		case m.Notice != "":
			state += " (" + string(m.Notice) + ")"
		}
		if !m.Joined.IsZero() {
			joined = fmt.Sprintf("%s, in %s", ago(m.Joined), progress.Round(m.Joined.Sub(m.Enrolled)))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n",
			m.Name, cmp.Or(m.InstanceID, "-"), address, state, ago(m.Handshake), joined, cmp.Or(m.Error, "-"))
	}
	_ = table.Flush()
}

func ago(t time.Time) string {
	switch age := max(time.Since(t), 0); {
	case t.IsZero():
		return "-"
	case age > 48*time.Hour:
		return fmt.Sprintf("%dd ago", int(age.Hours()/24))
	default:
		return age.Round(time.Second).String() + " ago"
	}
}

// Invite is an invite without its secret.
type Invite struct {
	ID protocol.InviteID `json:"id"`
	// Uses is 0, and Expires zero, where there is no limit.
	Uses      int       `json:"uses"`
	Used      int       `json:"used"`
	Expires   time.Time `json:"expires,omitzero"`
	Ephemeral bool      `json:"ephemeral"`
	Revoked   bool      `json:"revoked"`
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
			i.ID, cmp.Or(i.Spent, "valid"), i.Used, pick(i.Uses == 0, "any", fmt.Sprint(i.Uses)),
			pick(i.Expires.IsZero(), "never", i.Expires.Format(time.RFC3339)), i.Ephemeral)
	}
	_ = table.Flush()
}

// HubAccess is how a worker finds the hub. It holds a secret if Invite is set.
type HubAccess struct {
	Hub         string               `json:"hub"`
	Fingerprint protocol.Fingerprint `json:"hub-fingerprint"`
	Invite      string               `json:"invite,omitempty"`
	InviteID    protocol.InviteID    `json:"invite-id,omitempty"`
}

// Invitation is the result of `hub invite`.
type Invitation struct{ HubAccess }

// WriteText prints the line to paste. echo is built into shells, so the invite is in no process's arguments.
func (i Invitation) WriteText(w io.Writer) {
	address := pick(strings.HasPrefix(i.Hub, "["), "'"+i.Hub+"'", i.Hub)
	fmt.Fprintf(w, "echo %s | sudo wgjoin up --hub %s --hub-fingerprint %s --invite-file -\n",
		i.Invite, address, i.Fingerprint)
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

// HubSetup is the result of `hub init` and `hub restore`.
type HubSetup struct {
	HubAccess
	DryRun  bool     `json:"dry-run"`
	Changes []string `json:"changes"`
	// Next is what is left for the operator to do.
	Next []string `json:"next"`
}

// WriteText prints what is left to do, after the plan if that was all.
func (s HubSetup) WriteText(w io.Writer) {
	if s.DryRun {
		writeChanges(w, s.Changes)
	} else {
		fmt.Fprintf(w, "The hub is at %s, with fingerprint %s\n", s.Hub, s.Fingerprint)
	}
	for _, next := range s.Next {
		fmt.Fprintf(w, "\n%s\n", next)
	}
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
