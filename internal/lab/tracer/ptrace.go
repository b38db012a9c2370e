package main

import (
	"bytes"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// syscallStop is the signal of a thread that has stopped at a system call, given PTRACE_O_TRACESYSGOOD.
const syscallStop = unix.SIGTRAP | 0x80

// tracer shows each system call of a program to a clock and to a killer. Either may be nil.
type tracer struct {
	pid    int
	clock  *clock
	killer *killer
}

// follow traces the program to its end, and returns the exit code as a shell would.
func (t *tracer) follow() (int, error) {
	if err := t.attach(); err != nil {
		return 0, err
	}

	resume(t.pid, 0)
	for {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return 0, err
		}

		switch {
		case thread == t.pid && status.Exited():
			return status.ExitStatus(), nil
		case thread == t.pid && status.Signaled():
			return 128 + int(status.Signal()), nil
		case status.Stopped():
			if err := t.handleStop(thread, status.StopSignal()); err != nil {
				return 0, err
			}
		}
	}
}

// attach waits until the program has stopped before its first instruction, and prepares it.
func (t *tracer) attach() error {
	var status unix.WaitStatus
	if _, err := unix.Wait4(t.pid, &status, 0, nil); err != nil {
		return err
	}
	const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_EXITKILL
	if err := unix.PtraceSetOptions(t.pid, options); err != nil {
		return err
	}
	if t.clock == nil {
		return nil
	}
	return hideVDSO(t.pid)
}

func (t *tracer) handleStop(thread int, signal unix.Signal) error {
	switch signal {
	case syscallStop:
		if err := t.inspect(thread); err != nil {
			return err
		}
		resume(thread, 0)
	case unix.SIGTRAP, unix.SIGSTOP: // ptrace itself causes these, at each new thread.
		resume(thread, 0)
	default:
		resume(thread, signal)
	}
	return nil
}

func (t *tracer) inspect(thread int) error {
	c := currentCall(thread)
	if t.clock != nil {
		if err := t.clock.adjust(thread, c); err != nil {
			return err
		}
	}
	if t.killer != nil && c.isEntry() {
		return t.killer.killIfNew(t.pid, thread, c)
	}
	return nil
}

// resume lets a thread run to its next stop, and delivers a signal unless that is 0.
func resume(thread int, signal unix.Signal) {
	_ = unix.PtraceSyscall(thread, int(signal)) // An error means that the thread has just ended.
}

// call is the kernel's ptrace_syscall_info. When a call returns, number holds its result.
type call struct {
	op     uint8
	_      [23]byte
	number uint64
	args   [6]uint64
}

// isEntry reports whether the kernel has yet to carry out the call.
func (c call) isEntry() bool { return c.op == unix.PTRACE_SYSCALL_INFO_ENTRY }

// currentCall returns the call at which a thread has stopped, or the zero value if the thread has just ended.
func currentCall(thread int) call {
	var c call
	_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(c),
		uintptr(unsafe.Pointer(&c)), 0, 0)
	return c
}

// peek returns up to size bytes of a thread's memory: as many as can be read.
func peek(thread int, address uint64, size int) []byte {
	if size == 0 {
		return nil
	}
	data := make([]byte, size)
	local := []unix.Iovec{{Base: &data[0], Len: uint64(size)}}
	remote := []unix.RemoteIovec{{Base: uintptr(address), Len: size}}
	n, err := unix.ProcessVMReadv(thread, local, remote, 0)
	if err != nil {
		return nil
	}
	return data[:n]
}

// peekString returns the first 256 bytes of a C string in a thread's memory.
func peekString(thread int, address uint64) string {
	text, _, _ := bytes.Cut(peek(thread, address, 256), []byte{0})
	return string(text)
}
