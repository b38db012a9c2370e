package disk

import "golang.org/x/sys/unix"

// These locks belong to the open file, so closing another descriptor of the same path does not release them.
const (
	setLock = unix.F_OFD_SETLK
	getLock = unix.F_OFD_GETLK
)
