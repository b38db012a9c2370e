// Package cloud is what a worker and the hub need of the cloud that a machine runs in. Each cloud has a folder here.
package cloud

import (
	"context"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// Provider is a worker's view of its cloud.
type Provider interface {
	// Instance asks until it has an answer or ctx ends, and passes each failure to failed.
	Instance(ctx context.Context, failed func(error)) (Instance, error)
	// Notice returns the gravest notice that stands. With an error, it is the gravest that could be read.
	Notice(ctx context.Context) (Notice, error)
	// Prove returns a proof of the instance's role for each binding.
	Prove(ctx context.Context, instance Instance, bindings []protocol.Binding) ([]protocol.Proof, error)
	// Network returns the name of the instance's private network, or "" if that cannot be told.
	Network(ctx context.Context) string
	// IsInstanceID reports whether name has the form of this cloud's instance IDs.
	IsInstanceID(name string) bool
	// Close ends its connections. It can still be used.
	Close()
}

// Verifier is the hub's view of a cloud.
type Verifier interface {
	// Verify returns the claim's role, if the cloud confirms all of the claim and that role is among those allowed.
	Verify(ctx context.Context, claim Claim, allowed []protocol.Role, now time.Time) (protocol.Role, error)
}

// Claim is a machine's word that it is the instance with this name and provider ID.
type Claim struct {
	Name, ProviderID string
	Binding          protocol.Binding
	Proof            protocol.Proof
}

// Instance is a machine as its cloud describes it. Without a cloud it is zero, but for its Description.
type Instance struct {
	ID, Region, Zone, Type string
	Description            string
	ProviderID             k3sinstall.ProviderID
	PublicIP               netip.Addr
	// Labels are key=value, for its Node.
	Labels []string
	// Registries are the patterns of the image registries that its role can log in to, as the kubelet writes them.
	Registries []string
	// Standby, if set, says why it must not join yet.
	Standby *fault.Error
	// UserData may hold secrets.
	UserData []byte
}

// Notice is the cloud's word that it will take the machine away. The zero value is none.
type Notice struct {
	Kind protocol.NoticeKind
	// Deadline is when that happens, by our clock. It is zero where the cloud waits for the drain.
	Deadline time.Time
	// Standby says that the machine is kept for later.
	Standby bool
}

// None returns the Provider of a machine that is in no cloud which wgjoin knows.
func None() Provider { return none{} }

type none struct{}

func (none) Instance(context.Context, func(error)) (Instance, error) {
	return Instance{Description: "not on EC2"}, nil
}
func (none) Prove(context.Context, Instance, []protocol.Binding) ([]protocol.Proof, error) {
	return nil, nil
}
func (none) Notice(context.Context) (Notice, error) { return Notice{}, nil }
func (none) Network(context.Context) string         { return "" }
func (none) IsInstanceID(string) bool               { return false }
func (none) Close()                                 {}
