package cloud

import (
	"context"

	"github.com/wgjoin/wgjoin/k3sinstall"
)

// InstanceState is what a cloud says of an instance.
type InstanceState string

// An instance that is starting, stopping or shutting down counts as being in the state that it is headed for.
const (
	Unknown    InstanceState = ""
	Running    InstanceState = "running"
	Stopped    InstanceState = "stopped"
	Terminated InstanceState = "terminated"
)

// Exists reports whether the instance is known to be there still.
func (s InstanceState) Exists() bool { return s == Running || s == Stopped }

// States has what is known of some instances.
type States map[k3sinstall.ProviderID]InstanceState

// Fleet is what a hub with credentials can ask of a cloud. It is safe for concurrent use.
type Fleet interface {
	// Covers reports whether id names one of this cloud's instances.
	Covers(id k3sinstall.ProviderID) bool
	// States leaves out each instance of which the cloud has said nothing. With an error, it still has the rest.
	States(ctx context.Context, ids []k3sinstall.ProviderID) (States, error)
	// Release tells the instance's group that it need not wait for a drain. Unless done, another try may help.
	Release(ctx context.Context, id k3sinstall.ProviderID) (done bool, err error)
	// Check tries each right that the other methods need, where these instances are, and changes nothing.
	// It also says whose rights it has tried.
	Check(ctx context.Context, ids []k3sinstall.ProviderID) (identity string, err error)
}
