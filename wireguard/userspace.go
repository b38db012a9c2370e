package wireguard

import (
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/tun"

	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/unixsock"
)

// socketDir is where `wg` and wgctrl look for userspace devices.
const socketDir = "/var/run/wireguard"

// userspace is embedded wireguard-go on a persistent TUN device. The link, and
// flannel.1 on top of it, outlive the process; the next one attaches again.
type userspace struct {
	name     string
	index    int
	device   *device.Device
	listener net.Listener
}

func startUserspace(name string, mtu int) (*userspace, error) {
	tunDevice, err := tun.CreateTUN(name, mtu)
	if err != nil {
		return nil, fmt.Errorf("the kernel has no WireGuard, and no TUN device could be made: %w", err)
	}
	silent := device.NewLogger(device.LogLevelSilent, "")
	u := &userspace{name: name, device: device.NewDevice(tunDevice, conn.NewDefaultBind(), silent)}
	u.index, err = persist(name, tunDevice.File())
	if err == nil {
		// This may replace an old socket: holding the TUN device proves that nobody else serves this name.
		u.listener, err = unixsock.Listen(socketPath(name))
	}
	if err != nil {
		u.device.Close()
		return nil, err
	}
	go func() {
		for client, err := u.listener.Accept(); err == nil; client, err = u.listener.Accept() {
			go u.device.IpcHandle(client)
		}
	}()
	return u, nil
}

func socketPath(name string) string { return filepath.Join(socketDir, name+".sock") }

func removeSocket(name string) { _ = os.Remove(socketPath(name)) }

// serves reports whether this instance still runs the link that was observed.
func (u *userspace) serves(have netmap.Link) bool {
	if u == nil || u.index != have.Index || have.Device.Name == "" {
		return false
	}
	select {
	case <-u.device.Wait():
		return false
	default:
		return true
	}
}

func (u *userspace) close() {
	if u != nil {
		removeSocket(u.name)
		_ = u.listener.Close()
		u.device.Close()
	}
}
