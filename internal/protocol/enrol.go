package protocol

import "time"

// Request asks for a lease. It holds secrets, and is never logged.
type Request struct {
	Name         string `json:"name"`
	ProviderID   string `json:"provider-id,omitempty"`
	InstanceID   string `json:"instance-id,omitempty"`
	WireGuardKey string `json:"wireguard-key"`
	WantsToken   bool   `json:"wants-token"`
	// Stalled says that the node's handshakes get no answer. The hub then forgets
	// their timestamps, which a clock that stepped back cannot exceed.
	Stalled bool `json:"stalled,omitempty"`
	// Invite, Proofs and Kubelet each prove a right to join. A key that the hub knows needs no proof.
	Invite  string        `json:"invite,omitempty"`
	Proofs  []Proof       `json:"proofs,omitempty"`
	Kubelet *KubeletProof `json:"kubelet,omitempty"`
	// Ephemeral is what the node's last lease said, for a hub that has lost its own record of that.
	Ephemeral bool `json:"ephemeral,omitempty"`
	// Taints are the taints with which the node will register. It may later have these removed, and no others.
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
	Hub          Fingerprint
	Node         Fingerprint
	WireGuardKey string
}

// Reply grants a Request.
type Reply struct {
	Lease Lease `json:"lease"`
	// Token is there if it was wanted, or the lease is new. Its life is a length, so that clocks need not agree.
	Token        string `json:"token,omitempty"`
	TokenSeconds int    `json:"token-seconds,omitempty"`
}

// TokenLife is how long a bootstrap token is good for.
const TokenLife = 15 * time.Minute
