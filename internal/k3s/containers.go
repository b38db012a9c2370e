package k3s

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	containerdSocket     = "/run/k3s/containerd/containerd.sock"
	kubeletHealthAddress = "127.0.0.1:10248"
)

// isShim recognises the parent process of a pod's containers, if it belongs to k3s's containerd.
func isShim(args []string) bool {
	return slices.Contains(args, containerdSocket) && strings.HasPrefix(filepath.Base(args[0]), "containerd-shim")
}

// ContainersRun reports whether any of k3s's containers runs, or may run. Containers outlive k3s.
func ContainersRun() bool {
	shims, err := findProcesses(isShim)
	return err != nil || len(shims) > 0
}

// ImportsImages reports whether k3s has started containerd, and not yet the kubelet. In between, k3s imports the images
// on its disk, which can take minutes.
func ImportsImages() bool {
	return acceptsConnections("unix", containerdSocket) && !acceptsConnections("tcp", kubeletHealthAddress)
}

func acceptsConnections(network, address string) bool {
	conn, err := net.DialTimeout(network, address, time.Second)
	if err != nil {
		return false
	}
	conn.Close()
	return true
}

// killContainers kills k3s's shims and all their descendants, children before parents.
func killContainers() error {
	shims, err := findProcesses(isShim)
	if err != nil {
		return err
	}
	pids, err := withDescendants(shims)
	if err != nil {
		return err
	}

	for _, pid := range slices.Backward(pids) {
		if err := unix.Kill(pid, unix.SIGKILL); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("end container process %d: %w", pid, err)
		}
	}
	return nil
}

// withDescendants returns the IDs of these processes and of all their descendants, parents before children.
func withDescendants(roots []procfs.Proc) ([]int, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	children := map[int][]int{}
	for _, process := range all {
		stat, err := process.Stat()
		if err != nil {
			continue // The process has just ended.
		}
		children[stat.PPID] = append(children[stat.PPID], process.PID)
	}

	var pids []int
	for _, root := range roots {
		pids = append(pids, root.PID)
	}
	for i := 0; i < len(pids); i++ { // The list grows as it is walked.
		pids = append(pids, children[pids[i]]...)
	}
	return pids, nil
}
