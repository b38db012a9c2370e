package lab

import (
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

// RunOnTerminal runs a program to its end on a terminal, at which typed has been typed. It returns the exit code, and
// all that the terminal has shown.
func (h *Host) RunOnTerminal(typed string, args ...string) (code int, shown string) {
	h.t.Helper()
	cmd := exec.Command("/usr/bin/env", args...)
	cmd.Env = h.Env
	var terminal *os.File
	h.Do(func() (err error) {
		terminal, err = pty.Start(cmd)
		return err
	})
	defer terminal.Close()
	defer time.AfterFunc(waitTimeout, func() { _ = cmd.Process.Kill() }).Stop()
	_, err := terminal.WriteString(typed)
	require.NoError(h.t, err)
	output, _ := io.ReadAll(terminal) // It ends with an error, once the program has.
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode(), string(output)
}
