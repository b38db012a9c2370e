// Package state is what a worker keeps on disk. Its JSON is a stored format: add fields, and never change one.
package state

import (
	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
)

// A worker's files, beside the ones that package host names.
const (
	EnrolmentFile = "/var/lib/wgjoin/enrolment.json"
	InviteFile    = "/var/lib/wgjoin/invite"
	SetAsideDir   = "/var/lib/wgjoin/set-aside"
	// ReadyFile lets k3s start.
	ReadyFile    = "/run/wgjoin/ready"
	LastJoinFile = "/run/wgjoin/last-join.json"
	// LeavingFile is there from when `down` begins to drain until it has left, or taken its notice back.
	LeavingFile = "/run/wgjoin/leaving"
	RunLock     = "/run/wgjoin/run.lock"
)

// Version is the format of Node and Enrolment.
const Version = 1

// Running reports whether a `wgjoin run` is at work.
func Running(root host.Root) bool { return disk.Locked(root.At(RunLock)) }
