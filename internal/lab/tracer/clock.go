package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// clock shifts what clock_gettime says of the wall clock. Namespaces cannot: they all share it.
type clock struct {
	file string
	// asked holds, for each thread that is in that call, where its answer goes.
	asked map[int]uintptr
}

// hideVDSO blanks its entry in the auxiliary vector of a program that has yet to start, so that Go asks the kernel for
// the time.
func (c clock) hideVDSO(pid int) {
	if c.file == "" {
		return
	}
	const word, atIgnore, atSysinfoEhdr = 8, 1, 33
	stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))))
	at := must(strconv.ParseUint(strings.Fields(stat[strings.LastIndex(stat, ")"):])[26], 10, 64)) // startstack
	read := func() uint64 { return binary.NativeEndian.Uint64(peek(pid, at, word)) }
	at += (read() + 2) * word // Step over the arguments, then over the environment.
	for read() != 0 {
		at += word
	}
	for at += word; read() != 0; at += 2 * word {
		if read() == atSysinfoEhdr {
			must(unix.PtracePokeData(pid, uintptr(at), binary.NativeEndian.AppendUint64(nil, atIgnore)))
		}
	}
}

func (c clock) adjust(thread int, call call) {
	at, waiting := c.asked[thread]
	switch {
	case c.file == "":
	case call.op == unix.PTRACE_SYSCALL_INFO_ENTRY && call.number == unix.SYS_CLOCK_GETTIME &&
		call.args[0] == unix.CLOCK_REALTIME:
		c.asked[thread] = uintptr(call.args[1])
	case waiting:
		delete(c.asked, thread)
		offset := must(time.ParseDuration(string(must(os.ReadFile(c.file)))))
		_, _ = unix.PtracePokeData(thread, at,
			binary.NativeEndian.AppendUint64(nil, uint64(time.Now().Add(offset).Unix())))
	}
}
