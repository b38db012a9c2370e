package registry

import (
	"time"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

// SavedLabels are the labels, taints and cordon that people had set on a Node when the hub removed it unasked.
type SavedLabels struct {
	Labels   map[string]string `json:"labels,omitempty"`
	Taints   []Taint           `json:"taints,omitempty"`
	Cordoned bool              `json:"cordoned,omitempty"`
	// Key is the machine's TLS key. A machine that joins by its role may have another by the time it returns.
	Key    protocol.Fingerprint `json:"key"`
	ByRole bool                 `json:"by-role,omitempty"`
	// Permanent says that `hub keep` had made the node so.
	Permanent bool      `json:"permanent,omitempty"`
	OwnTaints string    `json:"own-taints,omitempty"`
	Since     time.Time `json:"since"`
}

// Taint is the stored form of a Node's taint.
type Taint struct {
	Key    string    `json:"key"`
	Value  string    `json:"value,omitempty"`
	Effect string    `json:"effect"`
	Added  time.Time `json:"timeAdded,omitzero"`
}
