// Package lab builds machines and the network between them out of namespaces,
// for tests and the demo. Its router has no way out, and all of it lives in the sandbox.
package lab

import (
	"fmt"
	"os"

	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
)

// T is the part of testing.T that the lab needs, so that the demo can use the lab too.
type T interface {
	require.TestingT
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
}

// dirVariable names the folder that holds the lab's programs and the hosts' disks.
const dirVariable = "LAB_DIR"

// Main builds the lab's programs, runs main in the sandbox, and exits with its result.
// LAB_WGJOIN and K3S_BIN name binaries to use in place of the built wgjoin and the stand-in k3s.
func Main(main func() int) {
	if os.Getenv(dirVariable) != "" { // A parent process has built the programs.
		sandbox.Run(main)
	}
	code, err := buildAndRun(main)
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
	os.Exit(code)
}

func buildAndRun(main func() int) (int, error) {
	dir, err := os.MkdirTemp("", "wgjoin-lab-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)

	if err := buildPrograms(dir); err != nil {
		return 0, err
	}
	if err := os.Chmod(dir, 0o755); err != nil { // Some tests run a program as another user.
		return 0, err
	}
	if err := os.Setenv(dirVariable, dir); err != nil {
		return 0, err
	}
	defer removeCgroups()
	return sandbox.Enter(main), nil
}

func tempDir(t T) string {
	dir, err := os.MkdirTemp(os.Getenv(dirVariable), "host-")
	require.NoError(t, err)
	return dir
}
