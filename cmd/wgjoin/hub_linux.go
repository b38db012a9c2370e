package main

import (
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/setup"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// asAdmin makes cmd refuse to run without root.
func asAdmin(cmd *cobra.Command) *cobra.Command {
	cmd.PreRunE = func(*cobra.Command, []string) error {
		return host.RequireRoot(strings.TrimPrefix(cmd.CommandPath(), "wgjoin "))
	}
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
	return runs(cmd, func(c call) error { return hub.Serve(c.Context(), c.root, setup.Machine(c.root), log) })
}

func newHubInvite() *cobra.Command {
	cmd := asAdmin(command("invite", "Print the line that joins another machine"))
	var terms admin.InviteTerms
	cmd.Flags().IntVar(&terms.Uses, "uses", 1, "how many machines it lets in; 0 for any number")
	cmd.Flags().DurationVar(&terms.TTL, "ttl", time.Hour, "how long it serves; 0 for ever")
	cmd.Flags().BoolVar(&terms.Ephemeral, "ephemeral", false, "reap its nodes when they vanish, as those of a role are")
	server := cmd.Flags().Bool("server", false, "invite another server, with all of the cluster's keys: once, for 15m")
	list := cmd.Flags().Bool("list", false, "list the invites, and make none")
	return reports(cmd, func(c call) (result, error) {
		switch {
		case *list:
			return admin.NewClient(c.root).Invites(c.Context())
		case *server && (terms.Uses != 1 || terms.Ephemeral):
			return nil, fault.Usage("a server's invite serves once, and for a machine that stays",
				"leave --uses and --ephemeral out")
		case *server:
			if !cmd.Flag("ttl").Changed {
				terms.TTL = admin.ServerInviteLife
			}
			return setup.InviteServer(c.Context(), setup.Options{Root: c.root, Sink: progress.Discard}, terms.TTL)
		}
		return admin.NewClient(c.root).Invite(c.Context(), terms)
	})
}

func newHubAllow() *cobra.Command {
	cmd := asAdmin(command("allow [ROLE-ARN...]", "Let the instances of an IAM role join, and list the roles that may"))
	return reports(cmd, func(c call) (result, error) {
		roles, problems := aws.ParseRoles("ROLE-ARN", c.args)
		if len(problems) > 0 {
			return nil, problems
		}
		return admin.NewClient(c.root).Allow(c.Context(), roles...)
	})
}

func newHubRevoke() *cobra.Command {
	cmd := asAdmin(command("revoke INVITE-ID|ROLE-ARN", "Let no more machines join by an invite or a role"))
	nodes, ask := cmd.Flags().Bool("nodes", false, "also remove the nodes that joined by it"), askingFirst(cmd)
	return runs(cmd, func(c call) error {
		r := admin.Revocation{Nodes: *nodes, Invite: protocol.InviteID(strings.ToLower(c.args[0]))}
		if role, err := aws.ParseRole(c.args[0]); err == nil {
			r.Role, r.Invite = role, ""
		} else if invite, err := protocol.ParseInvite(c.args[0]); err == nil {
			r.Invite = invite.ID
		}
		going := func(m report.Member) bool { return r.Nodes && m.Invite == r.Invite && m.Role == r.Role }
		if err := ask(c, c.removing(going)); err != nil {
			return err
		}
		return c.printLines(admin.NewClient(c.root).Revoke(c.Context(), r))
	})
}
