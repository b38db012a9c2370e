// Package report holds the results that commands print. Each has a WriteText method for people, and is marshalled as it
// is for programs. The JSON is a public contract: fields may be added, never renamed or removed.
package report

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/wgjoin/wgjoin/internal/progress"
)

// newTable returns a writer that aligns tab-separated columns. It must be flushed.
func newTable(w io.Writer) *tabwriter.Writer {
	const padding = 2
	return tabwriter.NewWriter(w, 0, 0, padding, ' ', 0)
}

// sheet is a table of names and values. Nothing is written before end is called.
type sheet struct {
	table *tabwriter.Writer
}

func newSheet(w io.Writer) sheet {
	return sheet{table: newTable(w)}
}

// row leaves out a name that has no value.
func (s sheet) row(name, value string) {
	if value != "" {
		fmt.Fprintf(s.table, "%s\t%s\n", name, value)
	}
}

// step adds an indented row with the time that a step of a join took.
func (s sheet) step(step Step) {
	s.row("  "+string(step.Name), progress.Round(fromSeconds(step.Seconds)).String())
}

func (s sheet) end() {
	_ = s.table.Flush()
}

func fromSeconds(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second))
}

func writeWarnings(w io.Writer, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(w, "warning: "+warning)
	}
}
