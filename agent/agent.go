// Package agent is what wgjoin's commands do on a worker. Each function takes the settings as an [Input].
//
// Every error that it returns is an [*Error], for errors.As, and is one of [ErrBadSettings], [ErrRefused] and
// [ErrNotYet], for errors.Is.
//
// [Up] installs the program that calls it as wgjoin.service, unless a wgjoin is installed outside
// /usr/local/bin. Such a program must call [Run] when it is started with the argument "run".
package agent

import (
	"context"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/worker/checks"
	"github.com/wgjoin/wgjoin/internal/worker/daemon"
	"github.com/wgjoin/wgjoin/internal/worker/leave"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/up"
)

// Up checks and saves the settings, starts wgjoin.service, and follows its join to the end.
func Up(ctx context.Context, in Input, sink Sink) (Node, error) {
	node, err := up.Run(ctx, sources.Open(in), sink)
	return node, classify(err)
}

// DryRun returns what [Up] and the service would change. It asks IMDS and DNS, and neither
// the server nor the hub, so it cannot know of a Node that is gone or a token that is wrong.
func DryRun(ctx context.Context, in Input, sink Sink) (Plan, error) {
	plan, err := up.DryRun(ctx, sources.Open(in), sink)
	return plan, classify(err)
}

// Run joins, tries again for as long as that fails, and then keeps the node joined
// and watches for notices until ctx ends. It returns at once if no setting names a cluster.
func Run(ctx context.Context, in Input, sink Sink) error {
	return classify(daemon.Run(ctx, sources.Open(in), sink))
}

// Down drains the node, leaves the cluster and removes what wgjoin made. It can be run again after any failure.
func Down(ctx context.Context, in Input, sink Sink) error {
	return classify(leave.Down(ctx, sources.Open(in), sink))
}

// Status looks at the tunnel, k3s and the Node as they are now. It changes nothing.
func Status(ctx context.Context, in Input) (Health, error) {
	if err := host.RequireRoot("status"); err != nil && in.Root == "" {
		return Health{}, classify(err)
	}
	return checks.Status(ctx, host.Root(in.Root)), nil
}

// Doctor checks every link in the chain from this worker's settings to its pod network. It changes nothing.
func Doctor(ctx context.Context, in Input) (Diagnosis, error) {
	if err := host.RequireRoot("doctor"); err != nil {
		return Diagnosis{}, classify(err)
	}
	return checks.Doctor(ctx, sources.Open(in)).Report(), nil
}

// Validate checks the settings without any use of the network.
func Validate(in Input) Validation { return sources.Open(in).Validate() }
