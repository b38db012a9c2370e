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
	t      T
	cmd    *exec.Cmd
	stdout buffer
	stderr buffer
	ended  chan struct{}
}

// buffer is output that one goroutine may read while another writes.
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

// newProcess captures the output of a command that has yet to start. Start the command next, and then call watch.
func newProcess(t T, cmd *exec.Cmd) *Process {
	p := &Process{t: t, cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout = &p.stdout
	cmd.Stderr = &p.stderr
	cmd.WaitDelay = time.Second
	return p
}

// watch notices the program's end, and kills the program when the test ends. A test that has failed then logs the
// output under title, unless the program had succeeded.
func (p *Process) watch(title string) {
	p.t.Helper()
	go func() {
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	p.t.Cleanup(func() {
		wasRunning := p.Running()
		code := p.Stop(syscall.SIGKILL)
		if p.t.Failed() && (wasRunning || code != 0) {
			p.t.Logf("%.200s\n%s", title, p.Output())
		}
		require.NotContains(p.t, p.Output(), "DATA RACE")
	})
}

// Wait waits for the program to end, and returns the exit code.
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

// Signal sends a signal, and does not wait.
func (p *Process) Signal(signal os.Signal) {
	_ = p.cmd.Process.Signal(signal) // The program may have ended.
}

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
	Eventually(p.t, "a program prints "+text, func() bool {
		return !p.Running() || strings.Contains(p.Output(), text)
	})
	require.Contains(p.t, p.Output(), text)
}
