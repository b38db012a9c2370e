// Package protocol is the protocol between a worker and the hub, which docs/protocol.md describes.
// An image baked today must join next year's hub: add fields, and never change or remove one.
package protocol

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
)

// Route is a path that takes a POST of JSON, with the types of its request and its reply.
type Route[In, Out any] string

// The routes of a worker, which shows a TLS certificate.
const (
	EnrolRoute   Route[Request, Reply]           = "/v1/enrol" // Asking again with the same keys gives the same lease.
	ReportRoute  Route[Report, struct{}]         = "/v1/report"
	NoticeRoute  Route[Notice, Remaining]        = "/v1/notice"
	GoodbyeRoute Route[Goodbye, struct{}]        = "/v1/goodbye" // It gives the lease back.
	StatusRoute  Route[struct{}, Status]         = "/v1/status"
	PeersRoute   Route[PeersRequest, PeersReply] = "/v1/peers"
	LabelsRoute  Route[LabelChange, LabelReply]  = "/v1/marks"
)

// DefaultPort is TCP for enrolment and UDP for the tunnel.
const DefaultPort = 51820

// Request asks for a lease. It holds secrets, and is never logged.
type Request struct {
	Name         string `json:"name"`
	ProviderID   string `json:"provider-id,omitempty"`
	InstanceID   string `json:"instance-id,omitempty"`
	WireGuardKey string `json:"wireguard-key"`
	WantsToken   bool   `json:"wants-token"`
	// Stalled says that its handshakes get no answer. The hub then forgets
	// their timestamps, which a clock that stepped back cannot exceed.
	Stalled bool `json:"stalled,omitempty"`
	// A key that the hub knows needs none of these.
	Invite  string        `json:"invite,omitempty"`
	Proofs  []Proof       `json:"proofs,omitempty"`
	Kubelet *KubeletProof `json:"kubelet,omitempty"`
	// Ephemeral is what the node's last lease said, for a hub that has lost its own record of that.
	Ephemeral bool `json:"ephemeral,omitempty"`
	// Taints are those with which it will register. It may later have these removed, and none that others have set.
	Taints []string `json:"taints,omitempty"`
}

// Role is an IAM role's ARN without its path, which STS does not tell. A name is unique in its account.
type Role string

// Proof is the signed parts of an sts:GetCallerIdentity request. The hub supplies all the rest.
type Proof struct {
	Hub           Fingerprint `json:"hub"`
	Region        string      `json:"region"`
	Date          string      `json:"date"`
	SecurityToken string      `json:"security-token"`
	Authorization string      `json:"authorization"`
}

// Binding is what a proof is good for: one hub, and one pair of keys.
type Binding struct {
	Hub, Node    Fingerprint
	WireGuardKey string
}

// Lease is a node's place in the cluster.
type Lease struct {
	Address       netip.Prefix   `json:"address"`
	MTU           int            `json:"mtu"`
	Peers         []Peer         `json:"peers"`
	Server        string         `json:"server"`
	CA            string         `json:"ca"`
	K3sVersion    string         `json:"k3s-version,omitempty"`
	PodRanges     []netip.Prefix `json:"pod-ranges"`
	ServiceRanges []netip.Prefix `json:"service-ranges"`
	// Hubs are the addresses at which a hub can be asked.
	Hubs []string `json:"hubs"`
	// Roster is empty for a single hub. Else it has them all, in the order in which they relay.
	// Peers and Hubs begin with the one that gave the lease, which also has the range and is the Server.
	Roster []Hub `json:"roster,omitempty"`
	// Address6 is the node's IPv6 address, in a cluster that has both families.
	Address6 netip.Prefix `json:"address6,omitzero"`
	// Ephemeral says that the hub reaps the node if it vanishes.
	Ephemeral bool `json:"ephemeral,omitempty"`
	// Fingerprint is that of the hub's key, if it has ever replaced that. Retired are keys to trust no more.
	Fingerprint Fingerprint   `json:"hub-fingerprint,omitempty"`
	Retired     []Fingerprint `json:"retired-fingerprints,omitempty"`
}

// Trusted returns the keys that a holder of the lease, which may be nil, trusts if its settings name these.
func (l *Lease) Trusted(named []Fingerprint) []Fingerprint {
	if l == nil || l.Fingerprint == "" {
		return named
	}
	return append(slices.DeleteFunc(slices.Clone(named), func(f Fingerprint) bool {
		return f == l.Fingerprint || slices.Contains(l.Retired, f)
	}), l.Fingerprint)
}

// Peer is a WireGuard peer that the node should have.
type Peer struct {
	PublicKey  string         `json:"public-key"`
	Endpoint   string         `json:"endpoint"`
	AllowedIPs []netip.Prefix `json:"allowed-ips"`
}

// Reply grants a Request.
type Reply struct {
	Lease Lease `json:"lease"`
	// Token is there if it was wanted, or the lease is new. Its life is a length, so that clocks need not agree.
	Token        string `json:"token,omitempty"`
	TokenSeconds int    `json:"token-seconds,omitempty"`
}

// Report tells how far a node's join is.
type Report struct {
	Step   progress.Step `json:"step,omitempty"`
	Error  string        `json:"error,omitempty"`
	Joined bool          `json:"joined,omitempty"`
	// CertificateExpires is when the kubelet's does. A report that has it says nothing else.
	CertificateExpires time.Time   `json:"certificate-expires,omitzero"`
	Join               *JoinReport `json:"story,omitempty"`
	// Name and InstanceID come with an Error, which a machine that has no lease may report too.
	Name       string `json:"name,omitempty"`
	InstanceID string `json:"instance-id,omitempty"`
}

// JoinReport is an attempt to join, as far as it has come. It is never changed once it is made.
type JoinReport struct {
	WGJoinVersion string     `json:"wgjoin-version"`
	InstanceType  string     `json:"instance-type,omitempty"`
	Zone          string     `json:"zone,omitempty"`
	Began         time.Time  `json:"began,omitzero"`
	Steps         []StepTime `json:"steps,omitempty"`
	// Failure is the verdict on an attempt that has failed, and Log the end of k3s's if that may be why.
	Failure *fault.Error `json:"failure,omitempty"`
	Log     []string     `json:"k3s-log,omitempty"`
}

// StepTime is how long one step took.
type StepTime struct {
	Name    progress.Step `json:"name"`
	Seconds float64       `json:"seconds"`
}

// A Story's Log has at most this many lines, of this many characters.
const (
	MaxLogLines = 15
	MaxLogLine  = 240
)

// LabelsAndTaints are labels and taints, as k3s's flags take them.
type LabelsAndTaints struct {
	Labels []string `json:"labels,omitempty"`
	Taints []string `json:"taints,omitempty"`
}

// LabelChange asks the hub to change the node's own Node, as its settings have changed.
type LabelChange struct {
	Drop LabelsAndTaints `json:"drop"`
	Set  LabelsAndTaints `json:"set"`
}

// LabelReply says what was left undone.
type LabelReply struct {
	// Foreign are the taints that stay as they are, since the hub cannot tell that the node itself has set them.
	Foreign []string `json:"foreign,omitempty"`
}

// NoticeKind is why a node must be drained. The zero value says that nothing is pending, and lifts an earlier notice.
type NoticeKind string

// The kinds. A hub takes one that it does not know for Stop.
const (
	Terminate NoticeKind = "terminate"
	Down      NoticeKind = "down"
	Stop      NoticeKind = "stop"
	Rebalance NoticeKind = "rebalance"
)

// Final reports whether the node will not come back.
func (k NoticeKind) Final() bool { return k == Terminate || k == Down }

// Notice asks for one pass of a drain. The node repeats it until no pod remains.
type Notice struct {
	Kind NoticeKind `json:"kind,omitempty"`
	// Expired says that by the node's clock the notice has run out, so that disruption budgets no longer hold.
	Expired bool `json:"expired,omitempty"`
	// BootID comes with Down, and is judged as a Goodbye's is.
	BootID string `json:"boot-id,omitempty"`
}

// Goodbye gives a lease back.
type Goodbye struct {
	// BootID is the sender's. The hub refuses while the Node is Ready from another: the sender may be a copy.
	BootID string `json:"boot-id,omitempty"`
}

// Remaining answers a Notice. It counts the pods that the drain has yet to see go.
type Remaining struct {
	// Held could not be evicted. Failed counts those of them that no disruption budget holds, and Failure says why.
	Held    int    `json:"held"`
	Failed  int    `json:"failed,omitempty"`
	Failure string `json:"failure,omitempty"`
	// Stopping are shutting down.
	Stopping int `json:"stopping"`
}

func (r Remaining) String() string {
	text := fmt.Sprintf("pods held by a disruption budget: %d; shutting down: %d", r.Held-r.Failed, r.Stopping)
	if r.Failed > 0 {
		text += fmt.Sprintf("; not evicted for another reason: %d (%s)", r.Failed, r.Failure)
	}
	return text
}

// Status is the hub's answer to any key. Asking for it changes nothing.
type Status struct {
	Time time.Time `json:"time"`
	// Refusal is nil if the key holds a lease.
	Refusal *fault.Error `json:"refusal,omitempty"`
}

// ErrRunsElsewhere refuses to drain or remove a Node for a machine that may be a copy of the one that runs it.
var ErrRunsElsewhere = fault.Refusal(RunsElsewhere, "the Node is Ready from another machine, or an earlier boot", "")

// TokenLife is how long a bootstrap token is good for.
const TokenLife = 15 * time.Minute

// The codes of the hub's refusals, whose body is a fault.Error.
const (
	BadRequest    fault.Code = "bad-request"
	UnknownKey    fault.Code = "unknown-key"
	BadInvite     fault.Code = "bad-invite"
	BadProof      fault.Code = "bad-proof"
	RoleRefused   fault.Code = "role-refused"
	WrongIdentity fault.Code = "wrong-identity"
	NameTaken     fault.Code = "name-taken"
	KeyTaken      fault.Code = "key-taken"
	InstanceAlive fault.Code = "instance-alive"
	RunsElsewhere fault.Code = "runs-elsewhere"
	Removed       fault.Code = "removed"
	PoolFull      fault.Code = "pool-full"
	SlowDown      fault.Code = "slow-down"
	Unavailable   fault.Code = "unavailable"
	Outdated      fault.Code = "outdated"
	NoQuorum      fault.Code = "no-quorum"
	WrongProtocol fault.Code = "wrong-protocol"
)
