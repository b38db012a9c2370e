package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/setup"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// addSetupFlags adds the flags that the commands which change a server share, and returns their reader.
func addSetupFlags(cmd *cobra.Command) func(call) (setup.Options, error) {
	yes := cmd.Flags().BoolP("yes", "y", false,
		"do not ask before restarting k3s, closing or moving ports, or replacing anything")
	timeout := addTimeoutFlag(cmd)
	return func(c call) (setup.Options, error) {
		outliveTerminal()
		o := setup.Options{Root: c.root, Timeout: *timeout, Sink: c.sink, Confirm: c.confirm}
		if *yes {
			o.Confirm = func(string, []string) error { return nil }
		}
		return o, checkTimeout(*timeout)
	}
}

func addDryRunFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("dry-run", false, "print the plan, and change nothing")
}

func addTimeoutFlag(cmd *cobra.Command) *time.Duration {
	return cmd.Flags().Duration("timeout", 3*time.Minute, "how long k3s gets to come up")
}

func checkTimeout(timeout time.Duration) error {
	if timeout <= 0 {
		return fault.Problems{{Field: "timeout", Message: "must be above zero"}}
	}
	return nil
}

// makesHub is reports for the commands that make a machine a hub, or change how it is one.
func makesHub(cmd *cobra.Command, work func(call, setup.Options) (result, error)) *cobra.Command {
	dryRun := addDryRunFlag(cmd)
	noStart := cmd.Flags().Bool("no-start", false, "write keys and settings only, for a machine without systemd")
	options := addSetupFlags(cmd)
	return reports(brief(cmd), func(c call) (result, error) {
		o, err := options(c)
		checker := &settings.Checker{Layer: c.input().Given}
		o.DryRun, o.NoStart, o.Release = *dryRun, *noStart, host.ReadRelease(checker)
		err = cmp.Or(err, checker.Problems.Err())
		if err != nil {
			return nil, err
		}
		return work(c, o)
	})
}

func newHubInit() *cobra.Command {
	cmd := command("init", "Set this machine up as the hub and the k3s server, or change what differs")
	cmd.Example = "  wgjoin hub init --public-address vps.example.com --aws-role arn:aws:iam::123456789012:role/worker"
	addSettings(cmd, settings.OfInit())
	addReleaseFlags(cmd)
	path := cmd.Flags().String("config", "", "YAML `file` (or -) with any of the flags above as keys; flags win")
	return makesHub(cmd, func(c call, o setup.Options) (_ result, err error) {
		var file settings.Layer
		if *path != "" {
			file, err = setup.ReadFile(c.stdin, *path, c.sink)
		}
		checker := &settings.Checker{Layer: settings.Merge(c.input().Given, file)}
		o.Release = host.ReadRelease(checker)
		if err != nil || len(checker.Problems) > 0 {
			return nil, cmp.Or(err, checker.Problems.Err())
		}
		return setup.Init(c.Context(), o, settings.Merge(c.given(settings.OfInit()), file))
	})
}

func newHubRotateKeys() *cobra.Command {
	cmd := asAdmin(command("rotate-keys", "Replace the hub's TLS and WireGuard keys, while the workers stay joined"))
	cmd.Long = `Make new keys and restart the hub. Workers follow by themselves; those that cannot are named first.
The old fingerprint serves until you run this again with --retire.`
	retire := cmd.Flags().Bool("retire", false, "make no keys, and stop serving the old fingerprint")
	return makesHub(cmd, func(c call, o setup.Options) (result, error) {
		return setup.RotateKeys(c.Context(), o, *retire)
	})
}

func newHubDown() *cobra.Command {
	cmd := command("down", "Undo hub init; the cluster's data stays")
	force := cmd.Flags().Bool("force", false, "go on while nodes are joined, which cuts them off")
	return changesServer(cmd, func(c call, o setup.Options) (result, error) {
		return setup.Down(c.Context(), o, *force)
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
