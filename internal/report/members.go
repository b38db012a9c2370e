package report

import (
	"cmp"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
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
	Error string     `json:"last-error,omitempty"`
	Code  fault.Code `json:"last-error-code,omitempty"`
	// Failing says that its join fails or has stalled, or has failed within the hour.
	Failing       bool   `json:"join-failing,omitempty"`
	WGJoinVersion string `json:"wgjoin-version,omitempty"`
	K3sVersion    string `json:"k3s-version,omitempty"`
	// OlderK3s says that its k3s is older than the server's.
	OlderK3s bool       `json:"behind,omitempty"`
	Lease    LeaseState `json:"lease,omitempty"`
	// LastJoin is set only for a node that is asked for by name.
	LastJoin *protocol.JoinReport `json:"last-join,omitempty"`
}

// LeaseState says whether a node has the hub's address, MTU and keys as they are now.
type LeaseState string

// The states.
const (
	LeaseCurrent  LeaseState = "current"
	LeaseOutdated LeaseState = "outdated"
	// LeaseFixed is that of a wgjoin which is too old to follow a change.
	LeaseFixed LeaseState = "fixed"
)

// Essence leaves out what moves on while nothing happens.
func (m Member) Essence() Member {
	m.Handshake, m.Failing, m.LastJoin = time.Time{}, false, nil
	if m.State == Refused { // It is refused again at each try.
		m.Ended = time.Time{}
	}
	return m
}

func (m Member) state() string {
	state := string(m.State)
	switch {
	case m.Unreachable:
		return "unreachable"
	case m.InstanceState != "":
		return m.InstanceState
	case m.State == Joining && m.Step != "":
		return state + " (" + string(m.Step) + ")"
	case !m.Ended.IsZero():
		return state + " " + ago(m.Ended)
	case m.Notice != "":
		return state + " (" + string(m.Notice) + ")"
	default:
		return state
	}
}

func (m Member) address() string { return pick(m.Address.IsValid(), m.Address.String(), "") }

func (m Member) joined() string {
	if m.Joined.IsZero() {
		return ""
	}
	return fmt.Sprintf("%s, in %s", ago(m.Joined), progress.Round(m.Joined.Sub(m.Enrolled)))
}

func (m Member) k3s() string { return m.K3sVersion + pick(m.OlderK3s, " (behind)", "") }

// WriteText prints one line, for a member that has just changed.
func (m Member) WriteText(w io.Writer) {
	state := pick(m.Ended.IsZero(), m.state(), string(m.State))
	facts := []string{time.Now().Format(time.TimeOnly), m.Name, state, m.address(), m.k3s(), m.Error}
	fmt.Fprintln(w, strings.Join(slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }), "  "))
}

// Members is the result of `hub nodes`.
type Members []Member

// WriteText prints a table.
func (members Members) WriteText(w io.Writer) {
	table := newTable(w)
	fmt.Fprintln(table, "NAME\tINSTANCE\tADDRESS\tSTATE\tHANDSHAKE\tJOINED\tK3S\tWGJOIN\tLAST ERROR")
	for _, m := range members {
		cells := []string{
			m.Name, m.InstanceID, m.address(), m.state(), ago(m.Handshake), m.joined(), m.k3s(),
			pick(m.Lease == LeaseFixed, "(old)", m.WGJoinVersion), m.Error,
		}
		for i := range cells {
			cells[i] = cmp.Or(cells[i], "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush()
}

// Leases returns the members that hold one, by name.
func (members Members) Leases() map[string]Member {
	leases := map[string]Member{}
	for _, m := range members {
		if m.Ended.IsZero() {
			leases[m.Name] = m
		}
	}
	return leases
}

// FirstFew lists the first few of many.
func FirstFew(all []string) string {
	const most = 5
	if len(all) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(all[:most], ", "), len(all)-most)
	}
	return strings.Join(all, ", ")
}

// Names returns those of the members that match.
func (members Members) Names(match func(Member) bool) (names []string) {
	for _, m := range members {
		if match(m) {
			names = append(names, m.Name)
		}
	}
	slices.Sort(names)
	return names
}

// NodeDetails is the result of `hub nodes NAME`.
type NodeDetails struct {
	Member
	// Others have had the same name, or were refused under it. The latest is first.
	Others Members `json:"others"`
}

// WriteText prints all that is known of it.
func (s NodeDetails) WriteText(w io.Writer) {
	story, sheet := cmp.Or(s.LastJoin, &protocol.JoinReport{}), newSheet(w)
	sheet.row("Node", s.Name)
	sheet.row("State", s.state())
	sheet.row("Address", s.address())
	sheet.row("Instance", strings.Join(strings.Fields(s.InstanceID+" "+story.InstanceType+" "+story.Zone), ", "))
	sheet.row("Provider ID", s.ProviderID)
	if by := cmp.Or(string(s.Role), pick(s.Invite != "", "invite "+string(s.Invite), "")); by != "" {
		sheet.row("Admitted by", by+pick(s.Ephemeral, ", ephemeral", ", permanent"))
	}
	sheet.row("wgjoin", pick(s.Lease == LeaseFixed, "too old to tell its story", s.WGJoinVersion))
	sheet.row("k3s", s.k3s())
	sheet.row("Lease", string(s.Lease))
	sheet.row("Enrolled", stamp(s.Enrolled))
	sheet.row("Joined", s.joined())
	sheet.row("Handshake", stamp(s.Handshake))
	sheet.row("Ended", stamp(s.Ended))
	sheet.row("Last join", stamp(story.Began))
	for _, step := range story.Steps {
		sheet.step(Step(step))
	}
	sheet.row("Verdict", cmp.Or(s.Error, pick(s.Joined.IsZero(), "none yet", "joined")))
	sheet.end()
	if story.Failure != nil {
		fmt.Fprintf(w, "\n%s\n", story.Failure)
	}
	if len(story.Log) > 0 {
		fmt.Fprintf(w, "\nThe end of k3s's log:\n  %s\n", strings.Join(story.Log, "\n  "))
	}
	if len(s.Others) > 0 {
		fmt.Fprintln(w, "\nOthers of this name:")
		s.Others.WriteText(w)
	}
}

func stamp(t time.Time) string { return pick(t.IsZero(), "", t.Format(time.RFC3339)+", "+ago(t)) }

func ago(t time.Time) string {
	age := max(time.Since(t), 0)
	switch {
	case t.IsZero():
		return "-"
	case age > 48*time.Hour:
		return fmt.Sprintf("%dd ago", int(age.Hours()/24))
	default:
		return age.Round(time.Second).String() + " ago"
	}
}
