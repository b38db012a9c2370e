package lab

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// namespaces are open handles, which keep the namespaces alive. The mount namespace comes last.
type namespaces []*os.File

// onThread runs do on a thread that ends with it, so that no other goroutine inherits its namespaces.
func onThread(do func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() { // The main thread cannot end. Hold it, so that another is used.
			result <- onThread(do)
			runtime.UnlockOSThread()
			return
		}
		result <- do()
	}()
	return <-result
}

// newNamespaces makes the namespaces that flags names, runs setUp in them, and opens those of these kinds.
func newNamespaces(flags int, setUp func() error, kinds ...string) (ns namespaces, err error) {
	err = onThread(func() error {
		if err := unix.Unshare(flags); err != nil {
			return err
		}
		ns, err = openNamespaces("thread-self", kinds...)
		if err != nil {
			return err
		}
		return setUp()
	})
	return ns, err
}

func openNamespaces(process string, kinds ...string) (ns namespaces, err error) {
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

// do runs work inside. Sockets that it opens and processes that it starts stay there.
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

func (ns namespaces) close() {
	for _, file := range ns {
		_ = file.Close()
	}
}
