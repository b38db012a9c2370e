package sources

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/worker/spec"
)

// size is the machine's, as the kubelet counts it.
func size() spec.Size {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // It fails only for a bad pointer.
	return spec.Size{MemoryMiB: int(info.Totalram * uint64(info.Unit) >> 20), MilliCPU: 1000 * runtime.NumCPU()}
}
