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

// asAdmin makes cmd refuse to run without root.
func asAdmin(cmd *cobra.Command) *cobra.Command {
	cmd.PreRunE = func(*cobra.Command, []string) error { return host.RequireRoot("hub " + cmd.Name()) }
	return cmd
}

func (c call) printLines(lines []string, err error) error {
	for _, line := range lines {
		c.PrintErrln(line)
	}
	return err
}

func newHubServe() *cobra.Command {
	cmd := asAdmin(command("serve", "Run the hub in the foreground (what wgjoin-hub.service runs)"))
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	return runs(cmd, func(c call) error { return hub.Serve(c.Context(), c.root, log) })
}

func newHubInvite() *cobra.Command {
	cmd := asAdmin(command("invite", "Print the line that joins another machine"))
	var terms api.InviteTerms
	cmd.Flags().IntVar(&terms.Uses, "uses", 1, "how many machines it lets in; 0 for any number")
	cmd.Flags().DurationVar(&terms.TTL, "ttl", time.Hour, "how long it serves; 0 for ever")
	cmd.Flags().BoolVar(&terms.Ephemeral, "ephemeral", false, "reap its nodes when they vanish, as those of a role are")
	list := cmd.Flags().Bool("list", false, "list the invites, and make none")
	return reports(cmd, func(c call) (result, error) {
		if *list {
			return hub.Invites(c.Context(), c.root)
		}
		return hub.Ask(c.Context(), c.root, api.Invite, terms)
	})
}

func newHubAllow() *cobra.Command {
	cmd := asAdmin(command("allow [ROLE-ARN...]", "Let the instances of an IAM role join, and list the roles that may"))
	return reports(cmd, func(c call) (result, error) {
		roles, problems := aws.ParseRoles("ROLE-ARN", c.args)
		if len(problems) > 0 {
			return nil, problems
		}
		return hub.Ask(c.Context(), c.root, api.Allow, roles)
	})
}

func newHubRevoke() *cobra.Command {
	cmd := asAdmin(command("revoke INVITE-ID|ROLE-ARN", "Let no more machines join by an invite or a role"))
	nodes := cmd.Flags().Bool("nodes", false, "also remove the nodes that joined by it")
	return runs(cmd, func(c call) error {
		r := api.Revocation{Nodes: *nodes, Invite: protocol.InviteID(strings.ToLower(c.args[0]))}
		if role, err := aws.ParseRole(c.args[0]); err == nil {
			r.Role, r.Invite = role, ""
		} else if invite, err := protocol.ParseInvite(c.args[0]); err == nil {
			r.Invite = invite.ID
		}
		return c.printLines(hub.Ask(c.Context(), c.root, api.Revoke, r))
	})
}

func newHubNodes() *cobra.Command {
	cmd := asAdmin(command("nodes", "List the enrolled nodes, and those that are gone or were refused"))
	return reports(cmd, func(c call) (result, error) { return hub.Ask(c.Context(), c.root, api.Nodes, struct{}{}) })
}

func newHubRemove() *cobra.Command {
	cmd := asAdmin(command("remove NAME", "Cut a node off, delete its Node, and keep its key and instance out"))
	forget := cmd.Flags().Bool("forget", false, "let it join again, by its role or a new invite")
	return runs(cmd, func(c call) error {
		removal := api.Removal{Name: strings.ToLower(c.args[0]), Forget: *forget}
		return c.printLines(hub.Ask(c.Context(), c.root, api.Remove, removal))
	})
}

func newHubBackup() *cobra.Command {
	cmd := asAdmin(command("backup FILE", "Save the hub's keys, settings and leases (- for standard output)"))
	return runs(cmd, func(c call) error {
		path := c.args[0]
		if path == "-" && term.IsTerminal(unix.Stdout) {
			return fault.Usage("a backup holds private keys, and is not for a terminal", "name a file")
		}
		data, err := hub.MakeBackup(c.Context(), c.root)
		switch info, statErr := os.Lstat(path); {
		case err != nil:
		case path == "-":
			_, err = c.OutOrStdout().Write(data)
		case statErr == nil && !info.Mode().IsRegular():
			err = errors.New(path + " is not a plain file; give one, or - for standard output")
		default:
			err = disk.Write(path, data, 0o600)
		}
		if err == nil {
			c.PrintErrln("The backup holds the hub's private keys. " +
				"It covers wgjoin only: back up k3s's server folder too, and restore that first.")
		}
		return err
	})
}
