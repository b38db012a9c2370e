package fakesystemd

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"
)

// ActiveState is systemd's word for what a unit is doing.
type ActiveState string

// A service is also Activating while it waits to be restarted.
const (
	Inactive     ActiveState = "inactive"
	Activating   ActiveState = "activating"
	Active       ActiveState = "active"
	Deactivating ActiveState = "deactivating"
	Failed       ActiveState = "failed"
)

// State is what `systemctl show` would tell of a unit.
type State struct {
	Active ActiveState
	PID    int
	// Restarts counts the starts that Restart= has caused since the last one that was asked for.
	Restarts int
	// Loaded says that the unit had a file when it was last read, and NeedsReload that its files have changed since.
	Loaded, NeedsReload bool
}

type jobKind int

const (
	startJob jobKind = iota + 1
	stopJob
)

// job is a start or a stop that has not finished. The zero value is no job.
type job struct {
	id   uint32
	kind jobKind
}

type service struct {
	State
	manager *Manager
	name    string
	unit    unit
	job     job
	process *os.Process
	// timer is the restart that the service waits for.
	timer *time.Timer
}

func (s *service) snapshot() State {
	state := s.State
	files, err := readFiles(s.name)
	state.Loaded = s.unit.found()
	state.NeedsReload = state.Loaded && (err != nil || !slices.Equal(files, s.unit.files))
	return state
}

func (s *service) log(format string, args ...any) {
	fmt.Fprintf(s.manager.config.Journal, "systemd: %s: %s\n", s.name, fmt.Sprintf(format, args...))
}

// queue adds a job in the mode "replace": it merges with one of its kind, and cancels one of the other.
func (s *service) queue(kind jobKind) (id uint32, err error) {
	idle := s.Active == Inactive || s.Active == Failed
	switch {
	case s.manager.closing:
		return 0, errors.New("the machine is shutting down")
	case !s.unit.found() && (kind == startJob || idle):
		return 0, fmt.Errorf("unit %s not found", s.name)
	case s.job.kind == kind:
		return s.job.id, nil
	}
	s.finish("canceled")
	id = s.manager.newID()
	s.job = job{id, kind}
	switch {
	case kind == stopJob:
		s.stop(syscall.SIGTERM)
	case idle:
		s.Restarts = 0
		s.start()
	case s.Active == Active:
		s.finish("done")
	}
	return id, nil
}

// tryRestart leaves a service that does not run as it is.
func (s *service) tryRestart() (id uint32, err error) {
	if s.Active != Active && s.Active != Activating {
		return s.manager.newID(), nil
	}
	if _, err := s.queue(stopJob); err != nil {
		return 0, err
	}
	return s.queue(startJob)
}

func (s *service) finish(result string) {
	if s.job != (job{}) {
		s.manager.announce(s.job.id, s.name, result)
		s.job = job{}
	}
}

func (s *service) start() {
	if !s.unit.found() || slices.ContainsFunc(s.unit.conditions, func(path string) bool { return !exists(path) }) {
		s.log("skipped, since its file is gone or a condition is not met")
		s.Active = Inactive
		s.finish("done") // To systemd, a condition that is not met is no failure.
		return
	}
	s.Active = Activating
	if err := s.spawn(); err != nil {
		if errors.Is(err, errSyntax) {
			s.manager.config.Fault(err)
		}
		s.exited(err)
	} else if !s.unit.notifies {
		s.ready()
	}
}

func (s *service) ready() {
	if s.Active == Activating {
		s.log("started")
		s.Active = Active
		s.finish("done")
	}
}

// stop never follows up with SIGKILL, so a service that ignores SIGTERM fails its test.
func (s *service) stop(signal os.Signal) {
	if s.timer != nil {
		s.timer.Stop()
		s.timer, s.Active = nil, Inactive
	}
	if s.process == nil {
		s.finish("done")
		return
	}
	s.Active = Deactivating
	_ = s.process.Signal(signal) // It may just have ended, and then exited is on its way.
}

// exited takes the end of the service's program. The error is nil if that was clean.
func (s *service) exited(err error) {
	was := s.Active
	if err == nil && was == Activating {
		err = errors.New("it never said that it was ready")
	}
	s.process, s.PID, s.Active = nil, 0, Inactive
	if err != nil {
		s.log("failed: %v", err)
		s.Active = Failed
	} else {
		s.log("stopped")
	}
	switch {
	case was != Deactivating:
		s.finish("failed")
		if s.unit.restart == always || s.unit.restart == onFailure && err != nil {
			s.restartLater()
		}
	case s.job.kind == startJob && !s.manager.closing:
		s.Restarts = 0
		s.start()
	default:
		s.finish("done")
	}
}

func (s *service) restartLater() {
	var timer *time.Timer
	timer = time.AfterFunc(s.unit.restartDelay, func() {
		s.manager.do(func() {
			if s.timer == timer { // A stop may have come first.
				s.timer = nil
				s.Restarts++
				s.start()
			}
		})
	})
	s.timer, s.Active = timer, Activating
}
