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
	limit := debug.SetMemoryLimit(96 << 20)
	debug.SetGCPercent(-1)
	return func() {
		debug.SetGCPercent(idleGCPercent)
		debug.SetMemoryLimit(limit)
		Settle()
	}
}

// Settle gives back what is free, and declines huge pages from now on: the kernel would fill each one that holds a single live byte.
func Settle() {
	_ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0) // Without it we are only larger.
	debug.FreeOSMemory()
	releaseCode()
}

// releaseCode unmaps the code that the start has used. What is needed again comes back from the page cache.
func releaseCode() {
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		if _, err := fmt.Sscanf(line, "%x-%x r-xp", &start, &end); err == nil && strings.Contains(line, " /") {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
