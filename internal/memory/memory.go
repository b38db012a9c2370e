// Package memory keeps a service that mostly waits small.
package memory

import (
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// Splurge stops the garbage collector, which would only slow a short burst of work. A limit bounds one that goes on for long.
func Splurge() (end func()) {
	limit, percent := debug.SetMemoryLimit(96<<20), debug.SetGCPercent(-1)
	return func() {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
		Settle()
	}
}

// Settle gives back what is free, and declines huge pages from now on: the kernel would fill each one that holds a single live byte.
func Settle() {
	_ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0) // Without it we are only larger.
	debug.FreeOSMemory()
}
