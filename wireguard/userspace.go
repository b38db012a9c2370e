package wireguard

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/tun"

	"github.com/wgjoin/wgjoin/internal/netmap"
)

// socketDir is where `wg` and wgctrl look for userspace devices.
const socketDir = "/var/run/wireguard"

// userspace is embedded wireguard-go on a persistent TUN device. The link, and
// flannel.1 on top of it, outlive the process; the next one attaches again.
type userspace struct {
	index    int
	device   *device.Device
	listener net.Listener
}

func startUserspace(name string, mtu int) (*userspace, error) {
	tunDevice, err := tun.CreateTUN(name, mtu)
	if err != nil {
		return nil, fmt.Errorf("the kernel has no WireGuard, and no TUN device could be made: %w", err)
	}
	u := &userspace{device: device.NewDevice(tunDevice, conn.NewDefaultBind(), device.NewLogger(device.LogLevelSilent, ""))}
	if u.index, err = persist(name, tunDevice.File()); err == nil {
		u.listener, err = listen(name)
	}
	if err != nil {
		u.device.Close()
		return nil, err
	}
	go func() {
		for {
			client, err := u.listener.Accept()
			if err != nil {
				return
			}
			go u.device.IpcHandle(client)
		}
	}()
	return u, nil
}

// persist marks the link as ours before it makes it last, so that a crash in between leaves nothing.
func persist(name string, file *os.File) (index int, err error) {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return 0, err
	}
	if err := netlink.LinkSetGroup(link, ownGroup); err != nil {
		return 0, err
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return 0, err
	}
	var ioctlErr error
	err = raw.Control(func(fd uintptr) { ioctlErr = unix.IoctlSetInt(int(fd), unix.TUNSETPERSIST, 1) })
	return link.Attrs().Index, errors.Join(err, ioctlErr)
}

// listen may replace an old socket: holding the TUN device proves that nobody else serves this name.
func listen(name string) (net.Listener, error) {
	if err := os.MkdirAll(socketDir, 0o755); err != nil {
		return nil, err
	}
	removeSocket(name)
	listener, err := net.Listen("unix", socketPath(name))
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(socketPath(name), 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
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
		_ = u.listener.Close()
		u.device.Close()
	}
}
