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
	// Notice returns the most severe notice that stands. With an error, it is the most severe that could be read.
	Notice(ctx context.Context) (Notice, error)
	// Prove returns a proof of the instance's role for each binding.
	Prove(ctx context.Context, instance Instance, bindings []protocol.Binding) ([]protocol.Proof, error)
	// Network returns the name of the instance's private network, or "" if that cannot be told.
	Network(ctx context.Context) string
	// IsInstanceID reports whether name has the form of this cloud's instance IDs.
	IsInstanceID(name string) bool
	// Close ends the Provider's connections. The Provider can still be used.
	Close()
}

// Verifier is the hub's view of a cloud.
type Verifier interface {
	// Verify returns the claim's role, if the cloud confirms all of the claim and that role is among those allowed.
	Verify(ctx context.Context, claim Claim, allowed []protocol.Role, now time.Time) (protocol.Role, error)
}

// Claim is a machine's statement that it is the instance with this name and provider ID.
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
	// Labels are key=value, for the instance's Node.
	Labels []string
	// Registries are the image registries that the instance's role can log in to, as the kubelet's patterns.
	Registries []string
	// Standby, if set, says why the instance must not join yet.
	Standby *fault.Error
	// UserData may hold secrets.
	UserData []byte
}

// Notice is the cloud's announcement that it will take the machine away. The zero value is no notice.
type Notice struct {
	Kind protocol.NoticeKind
	// Deadline is when the machine goes, by the machine's own clock. It is zero where the cloud waits for the drain.
	Deadline time.Time
	// Standby says that the machine is kept for later.
	Standby bool
}

// None returns the Provider of a machine that is in no cloud which wgjoin knows.
func None() Provider { return noCloud{} }

type noCloud struct{}

func (noCloud) Instance(context.Context, func(error)) (Instance, error) {
	return Instance{Description: "not on EC2"}, nil
}

func (noCloud) Prove(context.Context, Instance, []protocol.Binding) ([]protocol.Proof, error) {
	return nil, nil
}

func (noCloud) Notice(context.Context) (Notice, error) { return Notice{}, nil }
func (noCloud) Network(context.Context) string         { return "" }
func (noCloud) IsInstanceID(string) bool               { return false }
func (noCloud) Close()                                 {}
