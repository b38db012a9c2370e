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

const wordSize = 8

// clock shifts the wall clock that clock_gettime reports. A namespace cannot do that: all share one wall clock.
type clock struct {
	// offsetFile is read at each call, so that a test can step the clock.
	offsetFile string
	// pending holds, for each thread that is in clock_gettime, the address at which the thread gets the result.
	pending map[int]uintptr
}

func newClock(offsetFile string) *clock {
	return &clock{offsetFile: offsetFile, pending: map[int]uintptr{}}
}

// adjust notes a thread's entry into clock_gettime. At that thread's next stop, it overwrites the result's seconds.
func (c *clock) adjust(thread int, call call) error {
	if call.isEntry() && call.number == unix.SYS_CLOCK_GETTIME && call.args[0] == unix.CLOCK_REALTIME {
		c.pending[thread] = uintptr(call.args[1])
		return nil
	}
	result, isPending := c.pending[thread]
	if !isPending {
		return nil
	}
	delete(c.pending, thread)

	text, err := os.ReadFile(c.offsetFile)
	if err != nil {
		return err
	}
	offset, err := time.ParseDuration(string(text))
	if err != nil {
		return err
	}
	seconds := time.Now().Add(offset).Unix()
	_ = pokeWord(thread, result, uint64(seconds)) // An error means that the thread has just ended.
	return nil
}

// hideVDSO blanks the vDSO's entry in the auxiliary vector of a program that has yet to start, so that Go asks the
// kernel for the time.
func hideVDSO(pid int) error {
	// These are types of entries in the auxiliary vector.
	const (
		atNull        = 0
		atIgnore      = 1
		atSysinfoEhdr = 33
	)
	address, err := auxiliaryVector(pid)
	if err != nil {
		return err
	}
	for {
		switch peekWord(pid, address) {
		case atNull:
			return nil
		case atSysinfoEhdr:
			return pokeWord(pid, uintptr(address), atIgnore)
		}
		address += 2 * wordSize // An entry is a type and a value.
	}
}

// auxiliaryVector returns the vector's address. Before the vector, a new program's stack has the number of arguments,
// the pointers to the arguments and the pointers to the environment. Each list of pointers ends with a zero.
func auxiliaryVector(pid int) (uint64, error) {
	address, err := stackStart(pid)
	if err != nil {
		return 0, err
	}
	argCount := peekWord(pid, address)
	address += (1 + argCount + 1) * wordSize
	for peekWord(pid, address) != 0 {
		address += wordSize
	}
	return address + wordSize, nil
}

// stackStart returns the field startstack of /proc/PID/stat.
func stackStart(pid int) (uint64, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// proc(5) numbers the fields from 1. The second is the program's name in parentheses, and may have spaces.
	const (
		firstAfterName = 3
		startStack     = 28
	)
	stat := string(data)
	afterName := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	return strconv.ParseUint(afterName[startStack-firstAfterName], 10, 64)
}

func peekWord(thread int, address uint64) uint64 {
	return binary.NativeEndian.Uint64(peek(thread, address, wordSize))
}

func pokeWord(thread int, address uintptr, value uint64) error {
	_, err := unix.PtracePokeData(thread, address, binary.NativeEndian.AppendUint64(nil, value))
	return err
}
