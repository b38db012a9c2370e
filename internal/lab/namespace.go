package lab

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// namespaces are open handles, which keep the namespaces alive. The network namespace comes first, and the mount
// namespace last.
type namespaces []*os.File

// onThread runs work on a thread that ends with the work, so that no other goroutine inherits the thread's namespaces.
func onThread(work func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() { // The main thread cannot end. Hold it, so that another is used.
			result <- onThread(work)
			runtime.UnlockOSThread()
			return
		}
		result <- work()
	}()
	return <-result
}

// newNamespaces makes the namespaces that flags names, and opens them by their names in /proc/PID/ns.
func newNamespaces(flags int, kinds ...string) (namespaces, error) {
	var ns namespaces
	err := onThread(func() error {
		err := unix.Unshare(flags)
		if err != nil {
			return err
		}
		ns, err = openNamespaces("thread-self", kinds...)
		return err
	})
	return ns, err
}

func openNamespaces(process string, kinds ...string) (namespaces, error) {
	var ns namespaces
	for _, kind := range kinds {
		file, err := os.Open(fmt.Sprintf("/proc/%s/ns/%s", process, kind))
		if err != nil {
			ns.close()
			return nil, err
		}
		ns = append(ns, file)
	}
	return ns, nil
}

// do runs work inside the namespaces. Sockets that work opens and processes that it starts stay there.
func (ns namespaces) do(work func() error) error {
	if len(ns) == 0 {
		return errors.New("the host is switched off")
	}
	return onThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil { // Without this, a thread cannot change its mounts.
			return err
		}
		for _, file := range ns {
			if err := unix.Setns(int(file.Fd()), 0); err != nil {
				return fmt.Errorf("enter %s: %w", file.Name(), err)
			}
		}
		return work()
	})
}

// network returns the network namespace, in netlink's form.
func (ns namespaces) network() netlink.NsFd { return netlink.NsFd(ns[0].Fd()) }

func (ns namespaces) close() {
	for _, file := range ns {
		_ = file.Close()
	}
}
