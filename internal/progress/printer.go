package progress

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"strings"
	"sync"
	"time"
)

// Style is where a Printer's lines go.
type Style int

// The styles.
const (
	Plain Style = iota
	// Terminal adds a progress bar.
	Terminal
	// Journal marks each line with its syslog priority.
	Journal
)

const (
	// longWait is how long a wait lasts before it is worth a line.
	longWait = 5 * time.Second
	// While attempts fail, a line is repeated this seldom. The serial console keeps only its last 64 KB.
	repeatAfter = 10 * time.Minute
	barWidth    = 30
)

// priority is syslog's.
type priority int

const (
	failure priority = 3 + iota
	warning
	verdict
	routine
)

// Printer writes events as lines.
type Printer struct {
	out   io.Writer
	style Style
	// Brief holds the details back until an attempt fails, or Recount is called. Set it before the first event.
	Brief bool

	mu      sync.Mutex
	held    []string
	seen    map[string]time.Time // since the last success
	failing bool
	waiting *Event
	timer   *time.Timer
	barOpen bool
}

// NewPrinter returns a printer that writes to out. Close it when the work is over.
func NewPrinter(out io.Writer, style Style) *Printer {
	return &Printer{out: out, style: style, seen: map[string]time.Time{}}
}

// Print is a Sink.
func (p *Printer) Print(event Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if event.Kind != Waiting {
		p.endWait()
	}
	switch prefix := event.Step.prefix(); event.Kind {
	case Waiting:
		p.wait(event)
	case Changed:
		if event.Notable {
			p.write(routine, prefix+event.Text, "")
		} else {
			p.detail(prefix+event.Text, "")
		}
	case Warning:
		p.write(warning, prefix+"warning: "+event.Text, "")
	case Bytes:
		p.drawBar(event.Done, event.Total)
	case StepDone:
		p.detail(prefix+"ok, "+event.Text, fmt.Sprintf(" (%s)", Round(event.Took)))
	case Failed:
		p.recount()
		p.write(failure, "not joined: "+prefix+event.Fault.Error(), "")
		p.failing = true
	case Succeeded:
		p.failing = false
		p.write(verdict, event.Text, fmt.Sprintf(" (%s)", Round(event.Took)))
		clear(p.seen)
	}
}

func (p *Printer) detail(text, suffix string) {
	if !p.Brief {
		p.write(routine, text, suffix)
	} else if p.endBar(); !p.repeats(text) || !p.failing {
		p.held = append(p.held, text+suffix)
	}
}

// Recount shows the details that were held back, since they say how far a command has come that then failed.
func (p *Printer) Recount() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recount()
}

func (p *Printer) recount() {
	for _, line := range p.held {
		p.emit(routine, line)
	}
	p.held = nil
}

// prefix is empty for the work of a command that has no steps.
func (s Step) prefix() string {
	if s == "" {
		return ""
	}
	return string(s) + ": "
}

// Close ends the bar, and any wait that is yet to be shown.
func (p *Printer) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endWait()
	p.endBar()
}

func (p *Printer) wait(event Event) {
	p.waiting = &event
	if p.timer != nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(longWait, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.timer == timer {
			p.timer = nil
			if line := p.waiting.Step.prefix() + "waiting: " + p.waiting.Fault.Error(); !p.repeats(line) {
				p.emit(warning, line)
			}
		}
	})
	p.timer = timer
}

func (p *Printer) endWait() {
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
}

func (p *Printer) write(level priority, text, suffix string) {
	if !p.repeats(text) || !p.failing {
		p.emit(level, text+suffix)
	}
}

// ephemeralPort is the part of a network error that differs each time.
var ephemeralPort = regexp.MustCompile(`:[0-9]+->`)

// repeats reports whether text was shown lately, and notes it if not.
func (p *Printer) repeats(text string) bool {
	now := time.Now()
	maps.DeleteFunc(p.seen, func(_ string, at time.Time) bool { return now.Sub(at) > repeatAfter })
	text = ephemeralPort.ReplaceAllString(text, "")
	_, shown := p.seen[text]
	if !shown {
		p.seen[text] = now
	}
	return shown
}

func (p *Printer) emit(level priority, text string) {
	p.endBar()
	if p.style == Journal {
		mark := fmt.Sprintf("<%d>", level)
		text = mark + strings.ReplaceAll(text, "\n", "\n"+mark)
	}
	fmt.Fprintln(p.out, text)
}

func (p *Printer) drawBar(done, total int64) {
	if p.style != Terminal {
		return
	}
	p.barOpen = true
	if total <= 0 {
		fmt.Fprintf(p.out, "\r  %.1f MB", float64(done)/1e6)
		return
	}
	bar := strings.Repeat("#", int(min(done, total)*barWidth/total))
	fmt.Fprintf(p.out, "\r  [%-*s] %3d%% of %.1f MB", barWidth, bar, done*100/total, float64(total)/1e6)
}

func (p *Printer) endBar() {
	if p.barOpen {
		fmt.Fprintln(p.out)
		p.barOpen = false
	}
}
