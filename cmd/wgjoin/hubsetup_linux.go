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
	"github.com/wgjoin/wgjoin/internal/settings"
)

// addSetupFlags adds the flags that the commands which change a server share, and returns their reader.
func addSetupFlags(cmd *cobra.Command) func(call) (setup.Options, error) {
	yes := cmd.Flags().BoolP("yes", "y", false,
		"do not ask before restarting k3s, closing or moving ports, or replacing anything")
	timeout := cmd.Flags().Duration("timeout", 3*time.Minute, "how long k3s gets to come up")
	return func(c call) (setup.Options, error) {
		outliveTerminal()
		o := setup.Options{Root: c.root, Timeout: *timeout, Sink: c.sink, Confirm: c.confirm}
		if *yes {
			o.Confirm = func(string, []string) error { return nil }
		}
		if *timeout <= 0 {
			return o, fault.Problems{{Field: "timeout", Message: "must be above zero"}}
		}
		return o, nil
	}
}

func (c call) confirm(question string, plan []string) error {
	c.PrintErrf("Would do:\n  %s\n\n%s", strings.Join(plan, "\n  "), question)
	if !term.IsTerminal(unix.Stdin) {
		c.PrintErrln()
		return fault.Usage("this needs a yes, and nothing was changed", "add --yes")
	}
	c.PrintErr(" Go on? [y/N] ")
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
	case <-c.Context().Done():
	}
	return errors.New("nothing was changed")
}

// makesHub is reports for the commands that make a machine a hub, or change how it is one.
func makesHub(cmd *cobra.Command, work func(call, setup.Options) (result, error)) *cobra.Command {
	dryRun := cmd.Flags().Bool("dry-run", false, "print the plan, and change nothing")
	noStart := cmd.Flags().Bool("no-start", false, "write keys and settings only, for a machine without systemd")
	options := addSetupFlags(cmd)
	return reports(cmd, func(c call) (result, error) {
		o, err := options(c)
		checker := &settings.Checker{Layer: c.input().Given}
		o.DryRun, o.NoStart, o.Release = *dryRun, *noStart, host.ReadRelease(checker)
		if err = cmp.Or(err, checker.Problems.Err()); err != nil {
			return nil, err
		}
		return work(c, o)
	})
}

func newHubInit() *cobra.Command {
	cmd := command("init", "Set this machine up as the hub and the k3s server, or change what differs")
	cmd.Example = "  wgjoin hub init --public-address vps.example.com --aws-role arn:aws:iam::123456789012:role/worker"
	addSettings(cmd, settings.OfHub())
	roles := cmd.Flags().StringSlice("aws-role", nil, "`ARN` of an instance role that may join; repeatable")
	addReleaseFlags(cmd)
	return makesHub(cmd, func(c call, o setup.Options) (result, error) {
		return setup.Init(c.Context(), o, c.given(settings.OfHub()), *roles)
	})
}

func newHubRestore() *cobra.Command {
	const short = "Make this machine the hub of a backup (- for standard input); restore k3s's data first"
	cmd := command("restore FILE", short)
	addReleaseFlags(cmd)
	return makesHub(cmd, func(c call, o setup.Options) (_ result, err error) {
		file := os.Stdin
		if c.args[0] != "-" {
			if file, err = os.Open(c.args[0]); err != nil {
				return nil, fault.Usage(err.Error(), "")
			}
			defer file.Close()
		}
		data, err := io.ReadAll(io.LimitReader(file, hub.MaxBackup+1))
		if err != nil {
			return nil, err
		}
		return setup.Restore(c.Context(), o, data, c.args[0])
	})
}

func newRepair() *cobra.Command {
	cmd := command("repair [NODE]", "On the server: create a Node again, with the right provider ID")
	cmd.Long = `Save the Node (this server's, unless named), delete it, and create it again with the right provider ID.
Its pod range, labels, taints and annotations stay. If this is cut short, run it again.`
	id := cmd.Flags().String("provider-id", "",
		"the right `ID`; unset, the one that the hub knows, or for this server a made-up one")
	options := addSetupFlags(cmd)
	return runs(cmd, func(c call) error {
		o, err := options(c)
		if err != nil {
			return err
		}
		return setup.Repair(c.Context(), o, cmp.Or(c.args...), *id)
	})
}
