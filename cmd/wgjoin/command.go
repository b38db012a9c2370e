package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// call is one run of a command.
type call struct {
	*cobra.Command
	args  []string
	root  host.Root
	stdin *settings.Stdin
	sink  progress.Sink
}

// command takes the arguments that its use shows: none, ONE, [ONE] or [ANY...].
func command(use, short string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	_, arguments, _ := strings.Cut(use, " ")
	switch {
	case arguments == "":
		cmd.Args = noArguments
	case !strings.HasPrefix(arguments, "["):
		cmd.Args = cobra.ExactArgs(1)
	case !strings.HasSuffix(arguments, "...]"):
		cmd.Args = cobra.MaximumNArgs(1)
	}
	return cmd
}

// group prints its help. Without that, cobra would answer an unknown subcommand with help and success.
func group(cmd *cobra.Command, members ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(members...)
	cmd.Args, cmd.RunE = noArguments, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	return cmd
}

// runs gives cmd the flag --root, and its work.
func runs(cmd *cobra.Command, work func(call) error) *cobra.Command {
	root := cmd.Flags().String("root", "", "`folder` to prefix to wgjoin's and k3s's own files")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		printer := progress.NewPrinter(os.Stderr, styleOfStderr())
		defer printer.Close()
		printer.Brief = !isVerbose(cmd)
		if *root == "/" {
			*root = ""
		}
		err := work(call{cmd, args, host.Root(*root), &settings.Stdin{Reader: os.Stdin}, printer.Print})
		if err != nil {
			printer.Recount()
		}
		return err
	}
	return cmd
}

// isVerbose holds for a command that lacks the flag, too.
func isVerbose(cmd *cobra.Command) bool {
	flag := cmd.Flags().Lookup("verbose")
	if flag == nil {
		return true
	}
	text := os.Getenv("WGJOIN_VERBOSE")
	if flag.Changed {
		text = flag.Value.String()
	}
	verbose, _ := settings.ParseBool(text) // Any other word is a no.
	return verbose
}

// brief makes cmd show what went well only if it fails, or is asked to.
func brief(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP("verbose", "v", false, "show each step, change or check")
	return cmd
}

// outliveTerminal lets a command that must not end halfway go on when its SSH session drops. Closing a tunnel or a port
// can itself be what drops it.
func outliveTerminal() { signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE) }

func styleOfStderr() progress.Style {
	var stat unix.Stat_t
	stream := os.Getenv("JOURNAL_STREAM")
	switch {
	case term.IsTerminal(unix.Stderr):
		return progress.Terminal
	case unix.Fstat(unix.Stderr, &stat) == nil && stream == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino):
		return progress.Journal
	}
	return progress.Plain
}

type result interface{ WriteText(io.Writer) }

// reports is runs for a command that has a result. That is printed unless there is an error other than a verdict's.
func reports(cmd *cobra.Command, work func(call) (result, error)) *cobra.Command {
	output := addOutputFlag(cmd)
	return runs(cmd, func(c call) error {
		value, err := work(c)
		if err != nil && !errors.Is(err, fault.ErrReported) {
			return err
		}
		return cmp.Or(output.print(cmd, value), err)
	})
}

// verdict makes a command fail, with no more words than its result, unless that is good.
func verdict(good bool, err error) error {
	if err == nil && !good {
		return fault.ErrReported
	}
	return err
}

// format is the value of --output.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(text string) error {
	*f = format(strings.ToLower(text))
	if *f != formatText && *f != formatJSON {
		return errors.New("give text or json")
	}
	return nil
}

func addOutputFlag(cmd *cobra.Command) *format {
	value := formatText
	cmd.Flags().VarP(&value, "output", "o", "text or json")
	completeWith(cmd, "output", "text", "json")
	return &value
}

func (f *format) print(cmd *cobra.Command, r result) error { return f.write(cmd, r, "  ") }

// printLine is print for one of a stream of results.
func (f *format) printLine(cmd *cobra.Command, r result) error { return f.write(cmd, r, "") }

func (f *format) write(cmd *cobra.Command, r result, indent string) error {
	if *f == formatText {
		r.WriteText(cmd.OutOrStdout())
		return nil
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}
