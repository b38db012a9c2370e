package main

import (
	"os"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/unix"
)

// execWithoutNetfilter becomes a program that is refused netfilter's sockets, as by a kernel that lacks them.
func execWithoutNetfilter(args []string) error {
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	skipUnless := func(value uint32, skip uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jf: skip}
	}
	const number, family, protocol = 0, 16, 32 // offsets in seccomp_data
	filter := []unix.SockFilter{
		load(number), skipUnless(unix.SYS_SOCKET, 5),
		load(family), skipUnless(unix.AF_NETLINK, 3),
		load(protocol), skipUnless(unix.NETLINK_NETFILTER, 1),
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPROTONOSUPPORT)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program)))
	if errno != 0 {
		return errno
	}
	return unix.Exec(must(exec.LookPath(args[0])), args, os.Environ())
}
