// Package unixsock makes sockets that only their owner can use, at paths of any length.
package unixsock

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
)

// Listen replaces any old socket, so the caller must hold the lock that goes with path.
func Listen(path string) (listener net.Listener, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	_ = os.Remove(path)
	err = shortened(path, func(short string) error {
		socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: short})
		if err != nil {
			return err
		}
		socket.SetUnlinkOnClose(false) // By then the short path leads elsewhere.
		if err := os.Chmod(path, 0o600); err != nil {
			return errors.Join(err, socket.Close())
		}
		listener = socket
		return nil
	})
	return listener, err
}

// Dial connects to such a socket.
func Dial(ctx context.Context, path string) (conn net.Conn, err error) {
	err = shortened(path, func(short string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", short)
		return err
	})
	return conn, err
}

// shortened calls use with a short alias of path. A socket's path may have only 107 bytes, and --root can be long.
func shortened(path string, use func(short string) error) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(filepath.Join("/proc/self/fd", strconv.Itoa(int(dir.Fd())), filepath.Base(path)))
}
