package main

import (
	"errors"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func newHub() *cobra.Command {
	cmd := &cobra.Command{Use: "hub", Short: "On the k3s server: let any number of workers join, with no secret in their image"}
	cmd.AddCommand(newHubInit(), newHubServe(), newHubInvite(), newHubAllow(), newHubRevoke(), newHubNodes(),
		newHubRemove(), newHubUserData(), newHubAutoscaler(), newHubBackup(), newHubRestore())
	return cmd
}

// asAdmin makes cmd call work, as root, with the hub under --root.
func asAdmin(cmd *cobra.Command, work func(admin hub.Admin, args []string) error) *cobra.Command {
	addRootFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := host.RequireRoot("hub " + cmd.Name()); err != nil {
			return err
		}
		return work(hub.Admin{Root: readRoot(cmd)}, args)
	}
	return cmd
}

// reporting is asAdmin for a command that has a result.
func reporting(cmd *cobra.Command, work func(admin hub.Admin, args []string) (result, error)) *cobra.Command {
	output := addOutputFlag(cmd)
	return asAdmin(cmd, func(admin hub.Admin, args []string) error {
		value, err := work(admin, args)
		if err != nil {
			return err
		}
		return output.print(cmd, value)
	})
}

func newHubServe() *cobra.Command {
	cmd := &cobra.Command{Use: "serve", Short: "Run the hub in the foreground (what wgjoin-hub.service runs)", Args: noArguments}
	return asAdmin(cmd, func(admin hub.Admin, _ []string) error {
		return hub.Serve(cmd.Context(), admin.Root, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	})
}

func newHubInvite() *cobra.Command {
	cmd := &cobra.Command{Use: "invite", Short: "Print the line that joins another machine", Args: noArguments}
	var terms api.InviteTerms
	cmd.Flags().IntVar(&terms.Uses, "uses", 1, "how many machines it lets in; 0 for any number")
	cmd.Flags().DurationVar(&terms.TTL, "ttl", time.Hour, "how long it serves; 0 for ever")
	cmd.Flags().BoolVar(&terms.Ephemeral, "ephemeral", false, "reap its nodes when they vanish, as those of a role are")
	list := cmd.Flags().Bool("list", false, "list the invites, and make none")
	return reporting(cmd, func(admin hub.Admin, _ []string) (result, error) {
		if *list {
			return admin.Invites(cmd.Context())
		}
		return admin.Invite(cmd.Context(), terms)
	})
}

func newHubAllow() *cobra.Command {
	cmd := &cobra.Command{Use: "allow [ROLE-ARN...]", Short: "Let the instances of an IAM role join, and list the roles that may"}
	return reporting(cmd, func(admin hub.Admin, args []string) (result, error) {
		var problems fault.Problems
		roles := make([]protocol.Role, len(args))
		for i, arn := range args {
			var err error
			roles[i], err = aws.ParseRole(arn)
			problems.Add("ROLE-ARN", "", err)
		}
		if len(problems) > 0 {
			return nil, problems
		}
		return admin.Allow(cmd.Context(), roles...)
	})
}

func printLines(cmd *cobra.Command, lines []string, err error) error {
	for _, line := range lines {
		cmd.PrintErrln(line)
	}
	return err
}

func newHubRevoke() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke INVITE-ID|ROLE-ARN", Short: "Let no more machines join by an invite or a role", Args: cobra.ExactArgs(1)}
	nodes := cmd.Flags().Bool("nodes", false, "also remove the nodes that joined by it")
	return asAdmin(cmd, func(admin hub.Admin, args []string) error {
		r := api.Revocation{Nodes: *nodes, Invite: protocol.InviteID(strings.ToLower(args[0]))}
		if role, err := aws.ParseRole(args[0]); err == nil {
			r.Role, r.Invite = role, ""
		} else if invite, err := protocol.ParseInvite(args[0]); err == nil {
			r.Invite = invite.ID
		}
		lines, err := admin.Revoke(cmd.Context(), r)
		return printLines(cmd, lines, err)
	})
}

func newHubNodes() *cobra.Command {
	cmd := &cobra.Command{Use: "nodes", Short: "List the enrolled nodes, and those that are gone or were refused", Args: noArguments}
	return reporting(cmd, func(admin hub.Admin, _ []string) (result, error) { return admin.Nodes(cmd.Context()) })
}

func newHubRemove() *cobra.Command {
	cmd := &cobra.Command{Use: "remove NAME", Short: "Cut a node off, delete its Node, and keep its key and instance out", Args: cobra.ExactArgs(1)}
	forget := cmd.Flags().Bool("forget", false, "let it join again, by its role or a new invite")
	return asAdmin(cmd, func(admin hub.Admin, args []string) error {
		lines, err := admin.Remove(cmd.Context(), api.Removal{Name: strings.ToLower(args[0]), Forget: *forget})
		return printLines(cmd, lines, err)
	})
}

func newHubBackup() *cobra.Command {
	cmd := &cobra.Command{Use: "backup FILE", Short: "Save the hub's keys, settings and leases (- for standard output)", Args: cobra.ExactArgs(1)}
	return asAdmin(cmd, func(admin hub.Admin, args []string) error {
		if args[0] == "-" && term.IsTerminal(unix.Stdout) {
			return &fault.Error{Kind: fault.Invalid, What: "a backup holds private keys, and is not for a terminal", Fix: "name a file"}
		}
		data, err := admin.Backup(cmd.Context())
		if err != nil {
			return err
		}
		if info, statErr := os.Lstat(args[0]); args[0] == "-" {
			_, err = cmd.OutOrStdout().Write(data)
		} else if statErr == nil && !info.Mode().IsRegular() {
			err = errors.New(args[0] + " is not a plain file; give one, or - for standard output")
		} else {
			err = disk.Write(args[0], data, 0o600)
		}
		if err == nil {
			cmd.PrintErrln("The backup holds the hub's private keys. It covers wgjoin only: back up k3s's server folder too, and restore that first.")
		}
		return err
	})
}
