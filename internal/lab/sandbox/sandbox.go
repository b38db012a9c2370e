// Package sandbox moves a test or demo into namespaces of its own, with
// loopback as the only network. Nothing in it can reach the metadata address
// or any other host, and no process or mount outlives it.
package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Variable tells a process that it is in the sandbox. A child that lacks the variable makes a new one.
const Variable = "LAB_SANDBOX"

// Variable is stateNew in a process that has the namespaces, and stateReady once the namespaces are set up.
const (
	stateNew   = "new"
	stateReady = "ready"
)

// Inside reports whether this process runs in the sandbox.
func Inside() bool { return os.Getenv(Variable) == stateReady }

// Run starts this program again in the sandbox, calls main there and exits with its result.
// Call it first in TestMain: sandbox.Run(m.Run).
func Run(main func() int) {
	os.Exit(Enter(main))
}

// Enter is Run for callers that clean up outside the sandbox afterwards.
func Enter(main func() int) int {
	switch os.Getenv(Variable) {
	case "":
		return respawn()
	case stateNew:
		if err := prepare(); err != nil {
			fmt.Fprintln(os.Stderr, "sandbox:", err)
			return 1
		}
	}
	return main()
}

// respawn runs this program again in new namespaces. It returns 0 if that run succeeds, and otherwise 1.
func respawn() int {
	runtime.LockOSThread() // Pdeathsig fires when the parent thread ends.
	self, err := os.Executable()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		return 1
	}

	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), Variable+"="+stateNew)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS,
		Pdeathsig:  unix.SIGKILL,
	}
	if err := cmd.Start(); err != nil {
		fmt.Fprintf(os.Stderr, "sandbox: cannot make namespaces: %v\n  the lab needs root: run it with sudo\n", err)
		return 1
	}

	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, unix.SIGTERM)
	go func() {
		<-interrupts
		_ = cmd.Process.Kill()
	}()
	if err := cmd.Wait(); err != nil {
		return 1
	}
	return 0
}

// prepare sets the new namespaces up, from inside.
func prepare() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	// A new /run hides the machine's own systemd, D-Bus and WireGuard sockets.
	if err := unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	if err := unix.Mount("proc", "/proc", "proc", 0, ""); err != nil {
		return err
	}
	loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}
	if err := netlink.LinkSetUp(loopback); err != nil {
		return err
	}
	return os.Setenv(Variable, stateReady)
}
