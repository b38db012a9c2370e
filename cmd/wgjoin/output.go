package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
)

// format is the value of --output.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(text string) error {
	if *f = format(strings.ToLower(text)); *f != formatText && *f != formatJSON {
		return errors.New("give text or json")
	}
	return nil
}

func addOutputFlag(cmd *cobra.Command) *format {
	value := formatText
	cmd.Flags().VarP(&value, "output", "o", "text or json")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
	return &value
}

type result interface{ WriteText(io.Writer) }

func (f *format) print(cmd *cobra.Command, r result) error {
	if *f == formatText {
		r.WriteText(cmd.OutOrStdout())
		return nil
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// judge prints a verdict, and fails without more words if that is not good.
func (f *format) judge(cmd *cobra.Command, r result, good bool) error {
	if err := f.print(cmd, r); err != nil || good {
		return err
	}
	return fault.ErrReported
}

func newPrinter() *progress.Printer {
	style := progress.Plain
	var stat unix.Stat_t
	if term.IsTerminal(unix.Stderr) {
		style = progress.Terminal
	} else if unix.Fstat(unix.Stderr, &stat) == nil && os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino) {
		style = progress.Journal
	}
	return progress.NewPrinter(os.Stderr, style)
}
