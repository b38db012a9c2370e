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
		return work(setup.Options{Root: readInput(cmd).Root, Timeout: *timeout, Sink: printer.Print, Confirm: func(question string, plan []string) error {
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

// given returns a flag's value, or nil if it was not on the command line.
func given[T any](cmd *cobra.Command, name string, get func(string) (T, error)) *T {
	if value, err := get(name); err == nil && cmd.Flags().Changed(name) {
		return &value
	}
	return nil
}

func newHubInit() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "init",
		Short:   "Set this machine up as the hub and the k3s server, or change what differs",
		Example: "  wgjoin hub init --public-address vps.example.com --aws-role arn:aws:iam::123456789012:role/worker",
		Args:    noArguments,
	}
	flags, defaults := cmd.Flags(), hub.Defaults()
	flags.SortFlags = false
	flags.String("public-address", "", "`name` or address at which workers reach this machine; required the first time")
	roles := flags.StringSlice("aws-role", nil, "`ARN` of an instance role that may join; repeatable")
	flags.Int("port", defaults.Port, "UDP `port` of the tunnel, and TCP port for enrolment")
	flags.String("network", defaults.Address.Masked().String(), "the tunnel's `range`; the hub takes its first address")
	flags.String("wg-interface", defaults.Interface, "`name` of the tunnel's link")
	flags.Int("wg-mtu", defaults.MTU, "the tunnel's MTU in `bytes`, for every node")
	flags.Bool("adopt", false, "work beside the wg-quick link that is there, with its key, port and range")
	flags.Bool("public-api", false, "leave the Kubernetes API open on the public interface")
	flags.Duration("reap-after", defaults.ReapAfter, "how long an ephemeral node may be silent and not Ready before it is removed; 0 for ever")
	flags.Int("metrics-port", defaults.MetricsPort, "`port` on 127.0.0.1 for Prometheus metrics; 0 for none")
	flags.String("sts-endpoint", "", "`URL` to send STS requests to, in place of each region's own")
	addHubFlags(cmd, func(o setup.Options, _ []string) (report.HubSetup, error) {
		return setup.Init(cmd.Context(), o, setup.Changes{
			PublicAddress: given(cmd, "public-address", flags.GetString),
			Network:       given(cmd, "network", flags.GetString),
			Interface:     given(cmd, "wg-interface", flags.GetString),
			STSEndpoint:   given(cmd, "sts-endpoint", flags.GetString),
			Port:          given(cmd, "port", flags.GetInt),
			MTU:           given(cmd, "wg-mtu", flags.GetInt),
			MetricsPort:   given(cmd, "metrics-port", flags.GetInt),
			ReapAfter:     given(cmd, "reap-after", flags.GetDuration),
			Adopt:         given(cmd, "adopt", flags.GetBool),
			PublicAPI:     given(cmd, "public-api", flags.GetBool),
		}, *roles)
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
