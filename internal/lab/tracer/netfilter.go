package main

import (
	"os"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Offsets in the kernel's seccomp_data: of the call's number, and of the first and third arguments of socket(2).
const (
	numberOffset   = 0
	familyOffset   = 16
	protocolOffset = 32
)

// execWithoutNetfilter replaces this process with a program that is refused netfilter's sockets, as by a kernel that
// lacks them. It returns only with an error.
func execWithoutNetfilter(args []string) error {
	// Each comparison that fails jumps to the last instruction.
	filter := []unix.SockFilter{
		load(numberOffset),
		skipUnlessEqual(unix.SYS_SOCKET, 5),
		load(familyOffset),
		skipUnlessEqual(unix.AF_NETLINK, 3),
		load(protocolOffset),
		skipUnlessEqual(unix.NETLINK_NETFILTER, 1),
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPROTONOSUPPORT)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program)))
	if errno != 0 {
		return errno
	}

	path, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	return unix.Exec(path, args, os.Environ())
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func skipUnlessEqual(value uint32, instructions uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jf: instructions}
}
