package progress

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// priority is a syslog priority, by which the journal colours and filters a line.
type priority int

const (
	priorityError   priority = 3
	priorityWarning priority = 4
	priorityNotice  priority = 5
	priorityInfo    priority = 6
)

const barWidth = 30

// output writes lines and the progress bar in one Style.
type output struct {
	w     io.Writer
	style Style
	// barOpen says that the cursor is at the end of the progress bar.
	barOpen bool
}

func (o *output) writeLine(level priority, text string) {
	o.endBar()
	if o.style == Journal {
		prefix := fmt.Sprintf("<%d>", level)
		text = prefix + strings.ReplaceAll(text, "\n", "\n"+prefix)
	}
	fmt.Fprintln(o.w, text)
}

// drawBar draws over the previous bar. Without a total it shows only the bytes so far.
func (o *output) drawBar(done, total int64) {
	if o.style != Terminal {
		return
	}
	o.barOpen = true
	if total <= 0 {
		fmt.Fprintf(o.w, "\r  %.1f MB", float64(done)/1e6)
		return
	}
	filled := int(min(done, total) * barWidth / total)
	percent := done * 100 / total
	fmt.Fprintf(o.w, "\r  [%-*s] %3d%% of %.1f MB", barWidth, strings.Repeat("#", filled), percent, float64(total)/1e6)
}

func (o *output) endBar() {
	if o.barOpen {
		fmt.Fprintln(o.w)
		o.barOpen = false
	}
}

// Round shortens a duration for people to read.
func Round(d time.Duration) time.Duration {
	switch {
	case d >= 10*time.Second:
		return d.Round(time.Second)
	case d >= time.Second:
		return d.Round(100 * time.Millisecond)
	default:
		return max(d.Round(time.Millisecond), time.Millisecond)
	}
}
