package agent

import (
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/systemd"
)

// statusDelay spares systemd the states that pass at once: it tells the whole bus of each.
const statusDelay = 200 * time.Millisecond

// statusLine is what `systemctl status` shows of the join.
type statusLine struct {
	mu   sync.Mutex
	text string
	due  bool
}

func (s *statusLine) note(event progress.Event) {
	switch event.Kind {
	case progress.Waiting:
		s.showSoon("joining: " + string(event.Step) + ": " + event.Fault.What)
	case progress.StepDone:
		s.showSoon("joining: " + string(event.Step) + " is done")
	case progress.Failed:
		s.showSoon("not joined: " + string(event.Step) + ": " + event.Fault.What)
		s.show()
	case progress.Succeeded:
		s.showSoon(event.Text)
		s.show()
	default:
	}
}

func (s *statusLine) showSoon(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.text = text; !s.due {
		s.due = true
		time.AfterFunc(statusDelay, s.show)
	}
}

func (s *statusLine) show() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.due {
		s.due = false
		systemd.NotifyStatus(s.text)
	}
}
