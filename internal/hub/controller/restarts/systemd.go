package restarts

import (
	"context"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// Unit is the real Server. It connects to systemd for each call, since most passes make none.
type Unit struct {
	Root   host.Root
	Config config.Config
}

// Managed implements Server.
func (u Unit) Managed() bool { return u.Root.Live() && systemd.K3sServer.Installed("") }

// PID implements Server.
func (u Unit) PID(ctx context.Context) (int, error) {
	var manager systemd.Manager
	defer manager.Close()
	state, err := manager.State(ctx, systemd.K3sServer)
	return state.PID, err
}

// Start implements Server.
func (u Unit) Start(ctx context.Context) error {
	var manager systemd.Manager
	defer manager.Close()
	return manager.Start(ctx, systemd.K3sServer)
}

// TryRestart implements Server.
func (u Unit) TryRestart(ctx context.Context) error {
	var manager systemd.Manager
	defer manager.Close()
	return manager.TryRestart(ctx, systemd.K3sServer)
}

// Expires implements Server.
func (u Unit) Expires() (time.Time, error) { return u.Config.Server(u.Root).Expires() }

// LinkIndex implements Server.
func (u Unit) LinkIndex() (int, error) {
	link, err := wireguard.Inspect(u.Config.Interface, netip.Addr{})
	if !link.Running {
		return 0, err
	}
	return link.Index, nil
}
