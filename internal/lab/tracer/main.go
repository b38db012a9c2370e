// Command tracer runs a program under ptrace, to cause the faults for which the product has no switch. It can kill the
// program at a change to the machine, give the program a wall clock of its own, or take nftables away.
package main

import (
	"flag"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

type options struct {
	skip        string
	logFile     string
	clockFile   string
	noNetfilter bool
}

func main() {
	var o options
	flag.StringVar(&o.skip, "skip", "", "the changes, a line each, that the program has been killed at before")
	flag.StringVar(&o.logFile, "log", "",
		"file to note each change in; with it, SIGKILL comes in place of the first change that is not skipped")
	flag.StringVar(&o.clockFile, "clock", "", "file that holds the clock's offset, such as -24h")
	flag.BoolVar(&o.noNetfilter, "no-netfilter", false, "take nftables from the program, and trace nothing")
	flag.Parse()

	code, err := run(o, flag.Args())
	if err != nil {
		log.Fatal("tracer: ", err)
	}
	os.Exit(code)
}

// run returns the program's exit code.
func run(o options, args []string) (int, error) {
	runtime.LockOSThread() // Only the thread that started the program may trace it.
	if o.noNetfilter {
		return 0, execWithoutNetfilter(args)
	}

	var t tracer
	if o.clockFile != "" {
		t.clock = newClock(o.clockFile)
	}
	if o.logFile != "" {
		logFile, err := os.OpenFile(o.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return 0, err
		}
		defer logFile.Close()
		t.killer = newKiller(logFile, strings.Split(o.skip, "\n"))
	}

	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	forwardFirstSignal(cmd.Process)

	t.pid = cmd.Process.Pid
	return t.follow()
}

func forwardFirstSignal(process *os.Process) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT)
	go func() { _ = process.Signal(<-signals) }()
}
