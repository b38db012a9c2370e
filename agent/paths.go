// Package agent is what wgjoin's commands do on a worker: the config, the
// pipeline that joins, and the loop that keeps the machine joined.
//
//	config -> identity -> credentials -> tunnel -> preflight -> k3s -> verify
//
// Each step observes, compares, and applies only the difference. The package
// serves cmd/wgjoin; other programs should run the binary.
package agent

import (
	"path/filepath"

	"github.com/wgjoin/wgjoin/internal/host"
)

// root is the prefix of wgjoin's and k3s's own files. It is empty on a real machine.
type root string

func (r root) at(path string) string { return filepath.Join(string(r), path) }

const (
	configFile    = host.WorkerConfig
	envFile       = host.EnvFile
	stateFile     = host.NodeState
	enrolmentFile = "/var/lib/wgjoin/enrolment.json"
	inviteFile    = "/var/lib/wgjoin/invite"
	setAsideDir   = "/var/lib/wgjoin/set-aside"
	readyFile     = "/run/wgjoin/ready"
	recordFile    = "/run/wgjoin/last-join.json"
	controlFile   = "/run/wgjoin/agent.sock"
	runLockFile   = "/run/wgjoin/run.lock"
	editLockFile  = host.EditLock
)
