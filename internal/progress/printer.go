package progress

import (
	"fmt"
	"io"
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
	// patience is how long a wait lasts before it is worth a line.
	patience = 5 * time.Second
	// While attempts fail, a line is repeated this seldom. The serial console keeps only its last 64 KB.
	repeatAfter = 10 * time.Minute
	barWidth    = 30
)

// Printer writes events as lines.
type Printer struct {
	out   io.Writer
	style Style

	mu      sync.Mutex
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
	prefix := ""
	if event.Step != "" {
		prefix = string(event.Step) + ": "
	}
	if event.Kind == Waiting {
		p.wait(event)
		return
	}
	if event.Kind != Changed || p.waiting == nil || p.waiting.Step == event.Step { // Another step may work ahead.
		p.endWait()
	}
	switch event.Kind {
	case Changed:
		p.write(6, prefix+event.Text, "")
	case Warning:
		p.write(4, prefix+"warning: "+event.Text, "")
	case Bytes:
		p.drawBar(event.Done, event.Total)
	case StepDone:
		p.write(6, prefix+"ok, "+event.Text, fmt.Sprintf(" (%s)", Round(event.Took)))
	case Failed:
		p.write(3, "not joined: "+prefix+event.Fault.Error(), "")
		p.failing = true
	case Succeeded:
		p.failing = false
		p.write(5, event.Text, fmt.Sprintf(" (%s)", Round(event.Took)))
		clear(p.seen)
	case Waiting:
	}
}

// Close ends the bar, and any wait that is yet to be shown.
func (p *Printer) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endWait()
	p.endBar()
}

func (p *Printer) wait(event Event) {
	if p.waiting = &event; p.timer != nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(patience, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.timer == timer {
			p.timer = nil
			if line := fmt.Sprintf("%s: waiting: %s", p.waiting.Step, p.waiting.Fault); !p.repeats(line) {
				p.emit(4, line)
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

func (p *Printer) write(priority int, text, suffix string) {
	if !p.repeats(text) || !p.failing {
		p.emit(priority, text+suffix)
	}
}

// ephemeralPort is the part of a network error that differs each time.
var ephemeralPort = regexp.MustCompile(`:[0-9]+->`)

// repeats reports whether text was shown lately, and notes it if not.
func (p *Printer) repeats(text string) bool {
	now := time.Now()
	for old, at := range p.seen {
		if now.Sub(at) > repeatAfter {
			delete(p.seen, old)
		}
	}
	text = ephemeralPort.ReplaceAllString(text, "")
	_, shown := p.seen[text]
	if !shown {
		p.seen[text] = now
	}
	return shown
}

func (p *Printer) emit(priority int, text string) {
	p.endBar()
	if p.style == Journal {
		mark := fmt.Sprintf("<%d>", priority)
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
	filled := int(min(done, total) * barWidth / total)
	fmt.Fprintf(p.out, "\r  [%-*s] %3d%% of %.1f MB", barWidth, strings.Repeat("#", filled), done*100/total, float64(total)/1e6)
}

func (p *Printer) endBar() {
	if p.barOpen {
		fmt.Fprintln(p.out)
		p.barOpen = false
	}
}
