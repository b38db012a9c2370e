package disk

import "golang.org/x/sys/unix"

// These locks belong to the open file, so closing another descriptor of it does not release them.
const setLock, getLock = unix.F_OFD_SETLK, unix.F_OFD_GETLK
