// Package setup only forwards to the packages that have taken its place.
package setup

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/k3sconfig"
	"github.com/wgjoin/wgjoin/internal/hub/server"
	"github.com/wgjoin/wgjoin/internal/hub/shareunit"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/report"
)

// Options is [server.Options].
type Options = server.Options

// Machine returns a [shareunit.Machine].
func Machine(root host.Root) shareunit.Machine { return shareunit.Machine{Root: root} }

// InviteServer is [server.InviteServer].
func InviteServer(ctx context.Context, o Options, life time.Duration) (report.ServerInvitation, error) {
	return server.InviteServer(ctx, o.Root, life)
}

// ServerNode returns two facts of [k3sconfig.Read].
func ServerNode(root host.Root) (name string, agentless bool, err error) {
	config, err := k3sconfig.Read(root)
	return config.NodeName, config.On(k3s.FlagDisableAgent), err
}
