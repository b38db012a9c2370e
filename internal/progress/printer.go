package progress

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"sync"
	"time"
)

// Style says what a Printer's lines go to.
type Style int

const (
	// Plain is for a file or a pipe.
	Plain Style = iota
	// Terminal adds a progress bar.
	Terminal
	// Journal marks each line with its syslog priority.
	Journal
)

const (
	// longWait is how long a wait must last before it is worth a line.
	longWait = 5 * time.Second
	// repeatAfter is how long a line is not repeated while attempts fail. The serial console keeps only its last 64 KB.
	repeatAfter = 10 * time.Minute
)

// Printer writes events as lines. It is safe for concurrent use.
type Printer struct {
	// Brief holds the details back until an attempt fails, or ShowHeld is called. Set it before the first event.
	Brief bool

	mu  sync.Mutex
	out output
	// held are the details that Brief has held back.
	held []string
	// recent are the lines that were shown since the last success.
	recent recentLines
	// failing says that the last attempt has failed.
	failing bool
	// wait is the wait that is yet to be shown, or nil.
	wait *pendingWait
}

// pendingWait is a wait that is shown if it lasts for longWait.
type pendingWait struct {
	latest Event
	timer  *time.Timer
}

// NewPrinter returns a printer that writes to out. Close it when the work is over.
func NewPrinter(out io.Writer, style Style) *Printer {
	return &Printer{out: output{w: out, style: style}, recent: recentLines{}}
}

// Print is a Sink.
func (p *Printer) Print(event Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if event.Kind != Waiting {
		p.cancelWait()
	}

	prefix := stepPrefix(event.Step)
	took := fmt.Sprintf(" (%s)", Round(event.Took))
	switch event.Kind {
	case Waiting:
		p.startWait(event)
	case Changed:
		if event.Notable {
			p.show(priorityInfo, prefix+event.Text, "")
		} else {
			p.showDetail(prefix+event.Text, "")
		}
	case Warning:
		p.show(priorityWarning, prefix+"warning: "+event.Text, "")
	case Bytes:
		p.out.drawBar(event.Done, event.Total)
	case StepDone:
		p.showDetail(prefix+"ok, "+event.Text, took)
	case Failed:
		p.showHeld()
		p.show(priorityError, "not joined: "+prefix+event.Fault.Error(), "")
		p.failing = true
	case Succeeded:
		p.failing = false
		p.show(priorityNotice, event.Text, took)
		clear(p.recent)
	}
}

// ShowHeld shows the details that were held back, since they say how far a command has come that then failed.
func (p *Printer) ShowHeld() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.showHeld()
}

// Close ends the progress bar, and drops any wait that is yet to be shown.
func (p *Printer) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cancelWait()
	p.out.endBar()
}

// stepPrefix is empty for the work of a command that has no steps.
func stepPrefix(step Step) string {
	if step == "" {
		return ""
	}
	return string(step) + ": "
}

// show writes a line unless it is a repeat. The suffix, such as a duration, does not make a line another one.
func (p *Printer) show(level priority, text, suffix string) {
	if p.admit(text) {
		p.out.writeLine(level, text+suffix)
	}
}

// showDetail is show for a line that Brief holds back.
func (p *Printer) showDetail(text, suffix string) {
	if !p.Brief {
		p.show(priorityInfo, text, suffix)
		return
	}
	p.out.endBar()
	if p.admit(text) {
		p.held = append(p.held, text+suffix)
	}
}

// admit records a line, and reports whether to show it. Repeats are left out only while attempts fail.
func (p *Printer) admit(text string) bool {
	isNew := p.recent.add(text)
	return isNew || !p.failing
}

func (p *Printer) showHeld() {
	for _, line := range p.held {
		p.out.writeLine(priorityInfo, line)
	}
	p.held = nil
}

// startWait begins a wait, or gives the wait that has begun a newer cause.
func (p *Printer) startWait(event Event) {
	if p.wait != nil {
		p.wait.latest = event
		return
	}
	wait := &pendingWait{latest: event}
	wait.timer = time.AfterFunc(longWait, func() { p.showWait(wait) })
	p.wait = wait
}

// showWait runs on the goroutine of the wait's timer.
func (p *Printer) showWait(wait *pendingWait) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wait != wait {
		return // The wait was cancelled as its timer fired.
	}
	p.wait = nil

	line := stepPrefix(wait.latest.Step) + "waiting: " + wait.latest.Fault.Error()
	if p.recent.add(line) {
		p.out.writeLine(priorityWarning, line)
	}
}

func (p *Printer) cancelWait() {
	if p.wait != nil {
		p.wait.timer.Stop()
		p.wait = nil
	}
}

// recentLines holds the time at which each line was shown.
type recentLines map[string]time.Time

// ephemeralPort is the part of a network error that differs each time.
var ephemeralPort = regexp.MustCompile(`:[0-9]+->`)

// add records a line and returns true, unless the line was shown within repeatAfter.
func (r recentLines) add(text string) bool {
	now := time.Now()
	maps.DeleteFunc(r, func(_ string, shown time.Time) bool { return now.Sub(shown) > repeatAfter })

	text = ephemeralPort.ReplaceAllString(text, "")
	if _, shown := r[text]; shown {
		return false
	}
	r[text] = now
	return true
}
