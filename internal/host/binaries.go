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

// PlaceBinary makes sure that systemd finds this wgjoin at the next boot too, wherever it was called from.
func PlaceBinary(root Root, sink progress.Sink) []plan.Change {
	const self, local = "/proc/self/exe", "/usr/local/bin"
	for _, dir := range SearchPath() {
		if found := root.At(dir + "/wgjoin"); disk.Exists(found) {
			if disk.SameFile(self, found) || sameContent(self, found) {
				return nil
			}
			if dir != local { // It is a package's, or at least not where we would have put it.
				sink.Warn("the service runs %s, which differs from this wgjoin", found)
				return nil
			}
			break
		}
	}
	path := root.At(local + "/wgjoin")
	return plan.Do("copy this wgjoin to "+path, func(context.Context) error { return disk.Copy(self, path, 0o755) })
}

func sameContent(a, b string) bool {
	dataA, errA := os.ReadFile(a)
	dataB, errB := os.ReadFile(b)
	return errA == nil && errB == nil && bytes.Equal(dataA, dataB)
}

// FindK3s returns where k3s is, looking first at what its unit runs, or where it will be if it is not found.
func FindK3s(root Root, unit systemd.Command) (path string, found bool) {
	candidates := []string{K3sPath, "/usr/bin/k3s", "/opt/bin/k3s"}
	if len(unit.Words) > 0 {
		candidates = append([]string{unit.Words[0]}, candidates...)
	}
	for _, path := range candidates {
		info, err := os.Stat(root.At(path))
		if err == nil && info.Mode().IsRegular() && k3s.CheckText(path, true) == nil {
			return path, true
		}
	}
	return K3sPath, false
}
