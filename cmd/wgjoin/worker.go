package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/wgjoin/wgjoin/agent"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/checks"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
)

func newUp() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Join now, and again at every boot",
		Long: `Check and save the settings, start wgjoin.service, and wait until the Node is Ready.

Each setting is a flag, a WGJOIN_UPPER_CASE variable, and a key in
/etc/wgjoin/config.yaml or under wgjoin: in EC2 user data, strongest first.`,
		Example: "  wgjoin up --wg-config wg0.conf --server https://10.207.0.1:6443 --token-file token",
		Args:    noArguments,
	}
	addSettingFlags(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "print the plan and the install env, and change nothing")
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		printer := newPrinter()
		defer printer.Close()
		if *dryRun {
			plan, err := agent.DryRun(cmd.Context(), readInput(cmd), printer.Print)
			if err != nil {
				return err
			}
			return output.print(cmd, plan)
		}
		node, err := agent.Up(cmd.Context(), readInput(cmd), printer.Print)
		if err != nil {
			return err
		}
		return output.print(cmd, node)
	}
	return cmd
}

func newRun() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Join and stay joined, in the foreground (what wgjoin.service runs)",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			printer := newPrinter()
			defer printer.Close()
			return agent.Run(cmd.Context(), readInput(cmd), printer.Print)
		},
	}
	addSettingFlags(cmd)
	return cmd
}

func newStatus() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show the identity, tunnel, k3s, Node and last join; exit 1 if unhealthy", Args: noArguments}
	addRootFlag(cmd)
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := agent.Status(cmd.Context(), readInput(cmd))
		if err != nil {
			return err
		}
		return output.judge(cmd, status, status.Healthy)
	}
	return cmd
}

func newDoctor() *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Check a worker or the hub, and name each fault's cause and remedy; exit 1 if one fails", Args: noArguments}
	addSettingFlags(cmd)
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var diagnosis report.Diagnosis
		if root := readRoot(cmd); root.Has(host.HubConfig) {
			diagnosis, err = checks.Run(cmd.Context(), root)
		} else {
			diagnosis, err = agent.Doctor(cmd.Context(), readInput(cmd))
		}
		if err != nil {
			return err
		}
		return output.judge(cmd, diagnosis, diagnosis.Healthy)
	}
	return cmd
}

func newValidate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate [FILE]",
		Short: "Check a config file or user data offline, and list every problem",
		Long: `Check FILE (- for standard input): a config file, or user data in any form that wgjoin reads.
Without FILE, check this machine's config file and the environment. Flags apply in both cases.`,
		Args: cobra.MaximumNArgs(1),
	}
	addSettingFlags(cmd)
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		in := readInput(cmd)
		if len(args) == 1 {
			if in.Config != "" {
				return &fault.Error{Kind: fault.Invalid, What: "give FILE or --config, not both"}
			}
			// The file is for some other machine, so this shell's variables have no say.
			in.Config, in.Given, in.InstallExec = args[0], readFlags(cmd, settings.OfWorker()), ""
		}
		result := agent.Validate(in)
		if err := output.print(cmd, result); err != nil || result.Valid {
			return err
		}
		return fault.Reported(result.Problems)
	}
	return cmd
}

func newDown() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Drain this node, leave the cluster, and remove what wgjoin made",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			printer := newPrinter()
			defer printer.Close()
			return agent.Down(cmd.Context(), readInput(cmd), printer.Print)
		},
	}
	addSettings(cmd, settings.OfWorker(), settings.DrainTimeout)
	addRootFlag(cmd)
	return cmd
}

func newVersion() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: noArguments}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return output.print(cmd, report.Version{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH})
	}
	return cmd
}
