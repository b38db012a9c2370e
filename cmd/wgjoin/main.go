// Command wgjoin joins a machine to a k3s cluster over WireGuard.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// version is set by `make build`.
var version = "devel"

// Exit codes.
const (
	exitFailed  = 1
	exitInvalid = 2
)

func main() { os.Exit(run()) }

func run() int {
	syscall.Umask(0o022) // Folders and sockets get their modes from it.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends us at once.

	// Cobra's own errors, which are all about usage, come before a command's first hook.
	parsed := false
	root := newRoot()
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case !parsed:
		fmt.Fprintf(os.Stderr, "wgjoin: %v\n  see: %s --help\n", err, command.CommandPath())
		return exitInvalid
	case !errors.Is(err, fault.ErrReported):
		fmt.Fprintln(os.Stderr, "wgjoin:", err)
	}
	if fault.From(err).Kind == fault.Invalid {
		return exitInvalid
	}
	return exitFailed
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "wgjoin",
		Short:         "Join this machine to a k3s cluster over WireGuard",
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(newUp(), newRun(), newStatus(), newDoctor(), newValidate(), newDown(), newInstall(), newImage(), newHub(), newProviderID(), newVersion())
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		if command.HasSubCommands() && !command.Runnable() {
			// Cobra answers an unknown subcommand of such a group with help and success.
			command.Args = noArguments
			command.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
	return root
}
