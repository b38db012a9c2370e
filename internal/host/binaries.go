package host

import (
	"bytes"
	"context"
	"os"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/systemd"
)

// SearchPath is where systemd looks for a unit's program, in order.
func SearchPath() []string {
	return []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"}
}

const (
	ownBinary = "/proc/self/exe"
	// localBinary is where wgjoin copies itself. A package installs it elsewhere.
	localBinary = "/usr/local/bin/wgjoin"
)

// PlaceBinary makes sure that systemd finds this wgjoin at the next boot too, wherever it was called from. It replaces
// only a wgjoin that it may have put in place itself.
func PlaceBinary(root Root, sink progress.Sink) []plan.Change {
	target := root.At(localBinary)
	if installed, found := findWgjoin(root); found {
		if disk.SameFile(ownBinary, installed) || sameContent(ownBinary, installed) {
			return nil
		}
		if installed != target {
			sink.Warn("the service runs %s, which differs from this wgjoin", installed)
			return nil
		}
	}
	return plan.Do("copy this wgjoin to "+target, func(context.Context) error {
		return disk.Copy(ownBinary, target, 0o755)
	})
}

// findWgjoin returns the wgjoin that systemd would run.
func findWgjoin(root Root) (path string, found bool) {
	for _, dir := range SearchPath() {
		if root.Has(dir + "/wgjoin") {
			return root.At(dir + "/wgjoin"), true
		}
	}
	return "", false
}

// sameContent reports whether two files can be read and are equal.
func sameContent(a, b string) bool {
	dataA, err := os.ReadFile(a)
	if err != nil {
		return false
	}
	dataB, err := os.ReadFile(b)
	return err == nil && bytes.Equal(dataA, dataB)
}

// FindK3s returns where k3s is, and looks first at the program that its unit runs. If there is no k3s, the path is
// where a download will go.
func FindK3s(root Root, unit systemd.Command) (path string, found bool) {
	var candidates []string
	if len(unit.Words) > 0 {
		candidates = append(candidates, unit.Words[0])
	}
	candidates = append(candidates, K3sPath, "/usr/bin/k3s", "/opt/bin/k3s")

	for _, candidate := range candidates {
		info, err := os.Stat(root.At(candidate))
		// The path goes into a unit file, so it must be safe there without quoting.
		if err == nil && info.Mode().IsRegular() && k3s.CheckText(candidate, true) == nil {
			return candidate, true
		}
	}
	return K3sPath, false
}
