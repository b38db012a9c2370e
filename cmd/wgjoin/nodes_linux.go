package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/checks"
	"github.com/wgjoin/wgjoin/internal/report"
)

// The commands that show the hub's nodes, and change them.

func newHubStatus() *cobra.Command {
	cmd := asAdmin(command("status", "Sum the hub and its cluster up on one screen; exit 1 if unhealthy"))
	return reports(cmd, func(c call) (result, error) {
		status, err := checks.Status(c.Context(), c.root)
		return status, verdict(status.Healthy, err)
	})
}

func newHubNodes() *cobra.Command {
	cmd := asAdmin(command("nodes [NAME]",
		"List the enrolled nodes and those that are gone or were refused, or tell one's story"))
	watch := cmd.Flags().BoolP("watch", "w", false, "print a line for each node, and then one for each change")
	output := addOutputFlag(cmd)
	return runs(cmd, func(c call) (err error) {
		var value result
		name := strings.ToLower(cmp.Or(c.args...))
		switch {
		case *watch:
			return admin.NewClient(c.root).Watch(c.Context(), name, func(m report.Member) error { return output.printLine(cmd, m) })
		case name != "":
			value, err = admin.NewClient(c.root).Node(c.Context(), name)
		default:
			value, err = admin.NewClient(c.root).Members(c.Context())
		}
		if err != nil {
			return err
		}
		return output.print(cmd, value)
	})
}

func newHubKeep() *cobra.Command {
	cmd := asAdmin(command("keep NAME", "Make a node permanent, so that it is not reaped while it is stopped"))
	undo := cmd.Flags().Bool("undo", false, "make it ephemeral")
	return runs(cmd, func(c call) error {
		name := strings.ToLower(c.args[0])
		err := admin.NewClient(c.root).Keep(c.Context(), name, !*undo)
		if err == nil && *undo {
			c.PrintErrln(name + " is ephemeral: the hub reaps it once it vanishes")
		} else if err == nil {
			c.PrintErrln(name + " is permanent: it stays until it leaves, you remove it, or its instance is terminated")
		}
		return err
	})
}

func newHubRemove() *cobra.Command {
	cmd := asAdmin(command("remove NAME",
		"Cut a node off, delete its Node, and keep its key and instance out; or take a dead server out"))
	forget, ask := cmd.Flags().Bool("forget", false, "let it join again, by its role or a new invite"), askingFirst(cmd)
	return runs(cmd, func(c call) error {
		removal := admin.Removal{Name: strings.ToLower(c.args[0]), Forget: *forget}
		question := func() (string, error) {
			roster, _ := admin.NewClient(c.root).Roster(c.Context()) // An older hub has none.
			if roster.Has(removal.Name) {
				return "This will take the server " + removal.Name + " out of etcd for good, and delete its Node.", nil
			}
			return c.removing(func(m report.Member) bool { return m.Name == removal.Name })()
		}
		if err := ask(c, question); err != nil {
			return err
		}
		return c.printLines(admin.NewClient(c.root).Remove(c.Context(), removal))
	})
}

// removing returns the question before these nodes go, which is none if no such node has a lease.
func (c call) removing(match func(report.Member) bool) func() (string, error) {
	return func() (string, error) {
		members, err := admin.NewClient(c.root).RecordedMembers(c.Context())
		names := members.Names(func(m report.Member) bool { return m.Ended.IsZero() && match(m) })
		if len(names) == 0 {
			return "", err
		}
		return "This will cut off " + report.FirstFew(names) + ", with no drain, and delete each one's Node.", nil
	}
}
