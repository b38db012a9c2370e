package lab

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

// Start runs a program from the host's PATH in the background.
func (h *Host) Start(args ...string) *Process {
	h.t.Helper()
	return h.StartAs(0, args...)
}

// StartAs is Start for another user.
func (h *Host) StartAs(uid uint32, args ...string) *Process {
	h.t.Helper()
	cmd := h.command(args)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	p := newProcess(h.t, cmd)
	h.Do(cmd.Start)
	p.watch(h.Name + ": " + strings.Join(args, " "))
	return p
}

// command goes through env, since exec.Command itself would look the program up in the PATH of the real machine.
func (h *Host) command(args []string) *exec.Cmd {
	cmd := exec.Command("/usr/bin/env", args...)
	cmd.Env = h.Env
	return cmd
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

// RunOnTerminal runs a program to its end on a terminal whose input is typed. It returns the exit code, and all that
// the terminal has shown.
func (h *Host) RunOnTerminal(typed string, args ...string) (code int, shown string) {
	h.t.Helper()
	cmd := h.command(args)
	var terminal *os.File
	h.Do(func() error {
		var err error
		terminal, err = pty.Start(cmd)
		return err
	})
	defer terminal.Close()
	timeout := time.AfterFunc(waitTimeout, func() { _ = cmd.Process.Kill() })
	defer timeout.Stop()

	_, err := terminal.WriteString(typed)
	require.NoError(h.t, err)
	output, _ := io.ReadAll(terminal) // Reading a terminal ends with an error, once the program has ended.
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode(), string(output)
}

// SetClock returns the words to put before a command whose wall clock should be off by this much. A later call also
// steps the clock of the commands that already run that way.
func (h *Host) SetClock(offset time.Duration) []string {
	const file = "/etc/clock-offset"
	h.Write(file+".new", offset.String())
	h.Do(func() error { return os.Rename(file+".new", file) })
	return []string{Program("tracer"), "-clock", file}
}
