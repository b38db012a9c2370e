package k3s

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const containerdSocket = "/run/k3s/containerd/containerd.sock"

func isShim(args []string) bool {
	return slices.Contains(args, containerdSocket) && strings.HasPrefix(filepath.Base(args[0]), "containerd-shim")
}

// find returns the processes of this network namespace whose arguments match. A k3s inside a container has the same.
func find(match func(args []string) bool) (pids []int, err error) {
	ours, _ := os.Readlink("/proc/self/ns/net")
	processes, err := procfs.AllProcs()
	for _, process := range processes {
		args, _ := process.CmdLine() // A process that has just ended reads as empty.
		if !match(args) {
			continue
		}
		if theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", process.PID)); theirs == ours {
			pids = append(pids, process.PID)
		}
	}
	return pids, err
}

// Runs reports whether k3s runs here in this role, whoever started it.
func Runs(role Role) bool { return len(pidsOf(role)) > 0 }

func pidsOf(role Role) []int {
	pids, _ := find(func(args []string) bool {
		words := strings.Fields(strings.Join(args, " ")) // k3s makes its title one argument.
		return len(words) > 0 && (roleAt(words) == role || filepath.Base(words[0]) == "k3s-"+string(role))
	})
	return pids
}

// ContainersRun reports whether any of k3s's containers does. They outlive k3s.
func ContainersRun() bool {
	pids, _ := find(isShim)
	return len(pids) > 0
}

// ImportsImages reports whether k3s has started containerd, and not yet the kubelet. In between it imports
// the images on its disk, which can take minutes.
func ImportsImages() bool {
	listens := func(network, address string) bool {
		conn, err := net.DialTimeout(network, address, time.Second)
		return err == nil && conn.Close() == nil
	}
	const kubeletHealth = "127.0.0.1:10248"
	return listens("unix", containerdSocket) && !listens("tcp", kubeletHealth)
}

func killContainers() error {
	pids, err := find(isShim) // and then their descendants
	processes, listErr := procfs.AllProcs()
	err = cmp.Or(err, listErr)
	if err != nil {
		return err
	}
	children := map[int][]int{}
	for _, process := range processes { // One that has just ended cannot be read, and needs no ending.
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], process.PID)
		}
	}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	for _, pid := range slices.Backward(pids) {
		if err := unix.Kill(pid, unix.SIGKILL); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("end container process %d: %w", pid, err)
		}
	}
	return nil
}

// Environment returns that of the k3s that runs here in this role, or nil if none does. It may hold secrets.
func Environment(role Role) (env map[string]string) {
	for _, pid := range pidsOf(role) {
		process, _ := procfs.NewProc(pid)
		pairs, _ := process.Environ() // It may have just ended.
		for _, pair := range pairs {
			if env == nil {
				env = map[string]string{}
			}
			name, value, _ := strings.Cut(pair, "=")
			env[name] = value
		}
	}
	return env
}

// Age returns how long k3s has run here in this role.
func Age(role Role) (age time.Duration, runs bool) {
	for _, pid := range pidsOf(role) {
		process, _ := procfs.NewProc(pid) // One that has just ended has no stat either.
		if stat, err := process.Stat(); err == nil {
			started, err := stat.StartTime()
			return time.Since(time.Unix(int64(started), 0)), err == nil
		}
	}
	return 0, false
}
