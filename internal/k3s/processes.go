package k3s

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// findProcesses returns the processes whose arguments match. It looks only in this network namespace, since a k3s that
// runs inside a container has the same arguments.
func findProcesses(matches func(args []string) bool) ([]procfs.Proc, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}

	ourNamespace, _ := os.Readlink("/proc/self/ns/net")
	var found []procfs.Proc
	for _, process := range all {
		args, _ := process.CmdLine() // A process that has just ended reads as empty.
		if !matches(args) {
			continue
		}
		if namespace, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", process.PID)); namespace == ourNamespace {
			found = append(found, process)
		}
	}
	return found, nil
}

// k3sProcesses returns the processes of k3s in this role. There are none under a /proc that cannot be listed, since k3s
// itself cannot run there.
func k3sProcesses(role Role) []procfs.Proc {
	processes, _ := findProcesses(func(args []string) bool { return isK3sProcess(args, role) })
	return processes
}

func isK3sProcess(args []string, role Role) bool {
	// k3s rewrites its process title, and all its words are then one argument.
	words := strings.Fields(strings.Join(args, " "))
	if len(words) == 0 {
		return false
	}
	return roleOfCommand(words) == role || filepath.Base(words[0]) == "k3s-"+string(role)
}

// Runs reports whether k3s runs here in this role, whoever started it.
func Runs(role Role) bool {
	return len(k3sProcesses(role)) > 0
}

// Environment returns the environment of the k3s that runs here in this role, or nil if none runs. It may hold secrets.
func Environment(role Role) map[string]string {
	var pairs []string
	for _, process := range k3sProcesses(role) {
		environ, _ := process.Environ() // The process may have just ended.
		pairs = append(pairs, environ...)
	}
	if len(pairs) == 0 {
		return nil
	}

	env := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return env
}

// Age returns how long k3s has run here in this role.
func Age(role Role) (age time.Duration, runs bool) {
	for _, process := range k3sProcesses(role) {
		stat, err := process.Stat()
		if err != nil {
			continue // The process has just ended.
		}
		started, err := stat.StartTime()
		if err != nil {
			return 0, false
		}
		return time.Since(time.Unix(int64(started), 0)), true
	}
	return 0, false
}
