package main

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub"
	"github.com/wgjoin/wgjoin/internal/hub/setup"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// addSetupFlags makes cmd call work with the options that the commands which change a server share.
func addSetupFlags(cmd *cobra.Command, work func(o setup.Options, args []string) error) {
	addRootFlag(cmd)
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask before restarting k3s, closing ports or replacing anything")
	timeout := cmd.Flags().Duration("timeout", 3*time.Minute, "how long k3s gets to come up")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		printer := newPrinter()
		defer printer.Close()
		if *timeout <= 0 {
			return fault.Problems{{Field: "timeout", Message: "must be above zero"}}
		}
		return work(setup.Options{Root: readRoot(cmd), Timeout: *timeout, Sink: printer.Print, Confirm: func(question string, plan []string) error {
			if *yes {
				return nil
			}
			return confirm(cmd, question, plan)
		}}, args)
	}
}

func confirm(cmd *cobra.Command, question string, plan []string) error {
	cmd.PrintErrf("Would do:\n  %s\n\n%s", strings.Join(plan, "\n  "), question)
	if !term.IsTerminal(unix.Stdin) {
		cmd.PrintErrln()
		return &fault.Error{Kind: fault.Invalid, What: "this needs a yes, and nothing was changed", Fix: "add --yes"}
	}
	cmd.PrintErr(" Go on? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // The end of input is a no.
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-cmd.Context().Done():
	}
	return errors.New("nothing was changed")
}

// addHubFlags is addSetupFlags for the two commands that make a machine a hub.
func addHubFlags(cmd *cobra.Command, work func(o setup.Options, args []string) (report.HubSetup, error)) {
	dryRun := cmd.Flags().Bool("dry-run", false, "print the plan, and change nothing")
	noStart := cmd.Flags().Bool("no-start", false, "write keys and settings only, for a machine without systemd")
	addReleaseFlags(cmd)
	output := addOutputFlag(cmd)
	addSetupFlags(cmd, func(o setup.Options, args []string) error {
		checker := &settings.Checker{Layer: readInput(cmd).Given}
		if o.DryRun, o.NoStart, o.Release = *dryRun, *noStart, host.ReadRelease(checker); len(checker.Problems) > 0 {
			return checker.Problems
		}
		result, err := work(o, args)
		if err != nil {
			return err
		}
		return output.print(cmd, result)
	})
}

func newHubInit() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "init",
		Short:   "Set this machine up as the hub and the k3s server, or change what differs",
		Example: "  wgjoin hub init --public-address vps.example.com --aws-role arn:aws:iam::123456789012:role/worker",
		Args:    noArguments,
	}
	addSettings(cmd, settings.OfHub())
	roles := cmd.Flags().StringSlice("aws-role", nil, "`ARN` of an instance role that may join; repeatable")
	addHubFlags(cmd, func(o setup.Options, _ []string) (report.HubSetup, error) {
		return setup.Init(cmd.Context(), o, readFlags(cmd, settings.OfHub()), *roles)
	})
	return cmd
}

func newHubRestore() *cobra.Command {
	cmd := &cobra.Command{Use: "restore FILE", Short: "Make this machine the hub of a backup (- for standard input); restore k3s's data first", Args: cobra.ExactArgs(1)}
	addHubFlags(cmd, func(o setup.Options, args []string) (report.HubSetup, error) {
		file := os.Stdin
		var err error
		if args[0] != "-" {
			if file, err = os.Open(args[0]); err != nil {
				return report.HubSetup{}, &fault.Error{Kind: fault.Invalid, What: err.Error()}
			}
			defer file.Close()
		}
		data, err := io.ReadAll(io.LimitReader(file, hub.MaxBackup+1))
		if err != nil {
			return report.HubSetup{}, err
		}
		return setup.Restore(cmd.Context(), o, data, args[0])
	})
	return cmd
}

func newProviderID() *cobra.Command {
	repair := &cobra.Command{
		Use:   "repair [NODE]",
		Short: "On the server: create a Node again, with the right provider ID",
		Long: `Save the Node (this server's, unless named), delete it, and create it again with the right provider ID.
Its pod range, labels, taints and annotations stay. If this is cut short, run it again.`,
		Args: cobra.MaximumNArgs(1),
	}
	id := repair.Flags().String("provider-id", "", "the right `ID`; unset, the one that the hub knows, or for this server a made-up one")
	addSetupFlags(repair, func(o setup.Options, args []string) error {
		return setup.Repair(repair.Context(), o, cmp.Or(args...), *id)
	})
	cmd := &cobra.Command{Use: "provider-id", Short: "Mend a Node's provider ID"}
	cmd.AddCommand(repair)
	return cmd
}
