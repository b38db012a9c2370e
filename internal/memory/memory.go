// Package memory keeps a service that mostly waits small.
package memory

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// idleGCPercent halves the garbage that may pile up. So little is made that collecting it costs nothing.
const idleGCPercent = 50

// Splurge stops the garbage collector, which would only slow a short burst of work. A limit bounds one that goes on for long.
func Splurge() (end func()) {
	declineHugePages()
	limit := debug.SetMemoryLimit(96 << 20)
	debug.SetGCPercent(-1)
	return func() {
		debug.SetGCPercent(idleGCPercent)
		debug.SetMemoryLimit(limit)
	}
}

// declineHugePages keeps the kernel from filling 2 MB around each live byte. If it fails, we are only larger.
func declineHugePages() { _ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0) }

// Settle gives back what is free.
func Settle() {
	declineHugePages()
	debug.FreeOSMemory()
	releaseBinary()
}

// releaseBinary unmaps the code and constants that the start has used. What is needed again comes back from the page cache.
func releaseBinary() {
	maps, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	readOnlyFile := false
	for line := range strings.Lines(string(maps)) {
		switch fields := strings.Fields(line); {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			readOnlyFile = err == nil && (fields[1] == "r-xp" || fields[1] == "r--p") && strings.Contains(line, " /")
		case fields[0] == "Anonymous:" && fields[1] != "0", fields[0] == "Swap:" && fields[1] != "0":
			readOnlyFile = false // A loader has written to it, and that would be lost.
		case fields[0] == "VmFlags:" && readOnlyFile:
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
