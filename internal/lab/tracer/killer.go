package main

import (
	"fmt"
	"io"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"
)

var instanceID = regexp.MustCompile(`i-[0-9a-f]{17}`)

// killer logs a program's changes to the machine, and kills the program just before the first that is not skipped.
type killer struct {
	log  io.Writer
	skip []string
	// seen counts the changes so far that have each description.
	seen   map[string]int
	killed bool
}

func newKiller(log io.Writer, skip []string) *killer {
	return &killer{log: log, skip: skip, seen: map[string]int{}}
}

// killIfNew judges a call that a thread of process pid is about to make.
func (k *killer) killIfNew(pid, thread int, c call) error {
	if k.killed {
		return nil
	}
	description := describeChange(thread, c)
	if description == "" {
		return nil
	}

	// A change is identified by its description and not by its position, since some changes are made concurrently.
	description = instanceID.ReplaceAllString(description, "INSTANCE")
	k.seen[description]++
	change := fmt.Sprintf("%s (%d)", description, k.seen[description])
	if slices.Contains(k.skip, change) {
		fmt.Fprintln(k.log, change)
		return nil
	}

	// The kernel does not carry out the call of a thread that is dying.
	k.killed = true
	if err := unix.Kill(pid, unix.SIGKILL); err != nil {
		return err
	}
	fmt.Fprintln(k.log, "killed before: "+change)
	return nil
}
