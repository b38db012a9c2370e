// Package lab builds machines and the network between them out of namespaces,
// for tests and the demo. Its router has no way out, and all of it lives in the sandbox.
package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
)

// T is the part of testing.T that the lab needs, so that the demo can use it too.
type T interface {
	require.TestingT
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
}

const (
	module      = "github.com/wgjoin/wgjoin"
	dirVariable = "LAB_DIR"
	// waitTimeout only ends a test that would otherwise hang. No test's result depends on it.
	waitTimeout = 90 * time.Second
)

// Main builds the lab's programs, runs main in the sandbox, and exits with its result.
// LAB_WGJOIN and K3S_BIN name binaries to use in place of the built wgjoin and the stand-in k3s.
func Main(main func() int) {
	if os.Getenv(dirVariable) != "" {
		sandbox.Run(main)
	}
	dir, err := os.MkdirTemp("", "wgjoin-lab-")
	if err == nil {
		err = build(dir)
	}
	code := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
	} else if os.Setenv(dirVariable, dir) == nil {
		code = sandbox.Enter(main)
		removeCgroups()
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

func build(dir string) error {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	for _, program := range []struct{ name, given, source string }{
		{"wgjoin", os.Getenv("LAB_WGJOIN"), module + "/cmd/wgjoin"},
		{"k3s", os.Getenv("K3S_BIN"), module + "/internal/lab/standin/k3s"},
		{"tracer", "", module + "/internal/lab/tracer"},
		{"udpecho", "", module + "/internal/lab/udpecho"},
		{"wireguard-go", "", "golang.zx2c4.com/wireguard"},
	} {
		target := filepath.Join(dir, program.name)
		cmd := exec.Command("go", "build", "-ldflags=-w", "-o", target, program.source)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if program.given != "" {
			cmd = exec.Command("cp", program.given, target)
		} else if race && program.name == "wgjoin" {
			cmd = exec.Command("go", "build", "-race", "-o", target, program.source)
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("make %s: %w\n%s", program.name, err, out)
		}
	}
	return os.Chmod(dir, 0o755)
}

// Program returns the path of wgjoin, k3s, tracer, udpecho or wireguard-go.
func Program(name string) string { return filepath.Join(os.Getenv(dirVariable), name) }

func tempDir(t T) string {
	dir, err := os.MkdirTemp(os.Getenv(dirVariable), "host-")
	require.NoError(t, err)
	return dir
}

// Eventually waits until done holds, and fails the test if it never does.
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	Within(t, waitTimeout, what, done)
}

// Within is Eventually for what is slow by nature, such as an emulated boot.
func Within(t T, limit time.Duration, what string, done func() bool) {
	t.Helper()
	pause := 5 * time.Millisecond
	for deadline := time.Now().Add(limit); !done(); pause = min(2*pause, 200*time.Millisecond) {
		require.False(t, time.Now().After(deadline), "gave up waiting until %s", what)
		time.Sleep(pause)
	}
}
