// Command tracer runs a program under ptrace, to do to it what no switch in the product may:
// kill it at a change to the machine, give it a wall clock of its own, or take nftables from it.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func main() {
	skip := flag.String("skip", "", "the changes, a line each, that the program has been killed at before")
	logFile := flag.String("log", "",
		"file to note each change in; with it, SIGKILL comes in place of the first that is not skipped")
	clockFile := flag.String("clock", "", "file that holds the clock's offset, such as -24h")
	noNetfilter := flag.Bool("no-netfilter", false, "take nftables from the program, and trace nothing")
	flag.Parse()
	runtime.LockOSThread() // Only the thread that started the program may trace it.
	if *noNetfilter {
		check(execWithoutNetfilter(flag.Args()))
	}
	t := &tracer{
		skip:  strings.Split(*skip, "\n"),
		seen:  map[string]int{},
		clock: clock{file: *clockFile, asked: map[int]uintptr{}},
	}
	if *logFile != "" {
		t.log = must(os.OpenFile(*logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	}
	cmd := exec.Command(flag.Arg(0), flag.Args()[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	check(cmd.Start())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT)
	go func() { _ = cmd.Process.Signal(<-signals) }()
	t.pid = cmd.Process.Pid
	os.Exit(t.follow())
}

func check(err error) {
	if err != nil {
		log.Fatal("tracer: ", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

type tracer struct {
	pid    int
	skip   []string
	seen   map[string]int
	killed bool
	log    *os.File
	clock  clock
}

// call is the kernel's ptrace_syscall_info. When a call returns, number holds its result.
type call struct {
	op     uint8
	_      [23]byte
	number uint64
	args   [6]uint64
}

// follow returns the program's exit code. Errors of ptrace are ignored: each means that the thread has just ended.
func (t *tracer) follow() int {
	var status unix.WaitStatus
	must(unix.Wait4(t.pid, &status, 0, nil))
	check(unix.PtraceSetOptions(t.pid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_EXITKILL))
	t.clock.hideVDSO(t.pid)
	for thread, pass := t.pid, 0; ; {
		_ = unix.PtraceSyscall(thread, pass)
		var err error
		thread, err = unix.Wait4(-1, &status, unix.WALL, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		check(err)
		pass = 0
		switch {
		case thread == t.pid && status.Exited():
			return status.ExitStatus()
		case thread == t.pid && status.Signaled():
			return 128 + int(status.Signal())
		case !status.Stopped(), status.StopSignal() == unix.SIGTRAP, status.StopSignal() == unix.SIGSTOP:
		case status.StopSignal() == unix.SIGTRAP|0x80:
			t.inspect(thread)
		default:
			pass = int(status.StopSignal())
		}
	}
}

var instanceID = regexp.MustCompile(`i-[0-9a-f]{17}`)

func (t *tracer) inspect(thread int) {
	var c call
	_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(c),
		uintptr(unsafe.Pointer(&c)), 0, 0)
	t.clock.adjust(thread, c)
	if c.op != unix.PTRACE_SYSCALL_INFO_ENTRY || t.log == nil || t.killed {
		return
	}
	if what := describeChange(thread, c); what != "" {
		// A change is known by what it is, not by its place: some are made side by side.
		what = instanceID.ReplaceAllString(what, "INSTANCE")
		t.seen[what]++
		what = fmt.Sprintf("%s (%d)", what, t.seen[what])
		t.killed = !slices.Contains(t.skip, what)
		if t.killed {
			check(unix.Kill(t.pid, unix.SIGKILL)) // The kernel does not carry out the call of a thread that is dying.
			what = "killed before: " + what
		}
		fmt.Fprintln(t.log, what)
	}
}

func peek(thread int, address uint64, size int) []byte {
	data := make([]byte, size)
	if size == 0 {
		return nil
	}
	n, _ := unix.ProcessVMReadv(thread, []unix.Iovec{{Base: &data[0], Len: uint64(size)}},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	return data[:max(n, 0)]
}
