package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// Process is a program that runs on a host. It is killed when the test ends.
type Process struct {
	t              T
	cmd            *exec.Cmd
	stdout, stderr buffer
	ended          chan struct{}
}

type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Start runs a program from the host's PATH in the background.
func (h *Host) Start(args ...string) *Process {
	h.t.Helper()
	return h.StartAs(0, args...)
}

// StartAs is Start for another user.
func (h *Host) StartAs(uid uint32, args ...string) *Process {
	h.t.Helper()
	cmd := exec.Command("/usr/bin/env", args...)
	cmd.Env, cmd.SysProcAttr = h.Env, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return start(h.t, h.ns.do, h.Name+": "+strings.Join(args, " "), cmd)
}

func start(t T, inside func(func() error) error, title string, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.stdout, &p.stderr, time.Second
	require.NoError(t, inside(cmd.Start))
	go func() {
		_ = cmd.Wait()
		close(p.ended)
	}()
	t.Cleanup(func() {
		wasRunning := p.Running()
		p.Stop(syscall.SIGKILL)
		if t.Failed() && (wasRunning || cmd.ProcessState.ExitCode() != 0) {
			t.Logf("%.200s\n%s", title, p.Output())
		}
		require.NotContains(t, p.Output(), "DATA RACE")
	})
	return p
}

// Run runs a program to its end.
func (h *Host) Run(args ...string) *Process {
	h.t.Helper()
	p := h.Start(args...)
	p.Wait()
	return p
}

// Must runs a program that has to succeed, and returns its standard output, trimmed.
func (h *Host) Must(args ...string) string {
	h.t.Helper()
	p := h.Run(args...)
	require.Zero(h.t, p.Wait(), "%s: %v\n%s", h.Name, args, p.Output())
	return strings.TrimSpace(p.Stdout())
}

// Wait returns the exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(2 * waitTimeout):
		require.FailNow(p.t, "a program does not end", "%v\n%s", p.cmd.Args, p.Output())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends a signal and returns the exit code.
func (p *Process) Stop(signal os.Signal) int {
	p.Signal(signal)
	return p.Wait()
}

// Signal does not wait.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) } // It may have ended.

// Running reports whether the program has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// WaitsIn reports whether a thread of the program sleeps in this function of the kernel.
func (p *Process) WaitsIn(function string) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/wchan", p.cmd.Process.Pid))
	return slices.ContainsFunc(threads, func(path string) bool {
		name, _ := os.ReadFile(path)
		return string(name) == function
	})
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Output returns the standard error so far, then the standard output.
func (p *Process) Output() string { return p.stderr.String() + p.stdout.String() }

// Await waits until the program has printed text.
func (p *Process) Await(text string) {
	p.t.Helper()
	Eventually(p.t, "a program prints "+text, func() bool { return !p.Running() || strings.Contains(p.Output(), text) })
	require.Contains(p.t, p.Output(), text)
}

// InstallEnv is the file from which k3s gets its flags.
const InstallEnv = "/etc/wgjoin/k3s-install.env"

// StartK3s does on a host without systemd what the k3s drop-in does, and waits until the Node exists.
func (h *Host) StartK3s() *Process {
	h.t.Helper()
	p := h.Start("sh", "-c", "set -af; . "+InstallEnv+"; exec k3s $INSTALL_K3S_EXEC")
	p.Await("k3s agent is up and running")
	return p
}
