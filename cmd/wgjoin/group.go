package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub"
	"github.com/wgjoin/wgjoin/internal/hub/autoscaler"
	"github.com/wgjoin/wgjoin/internal/hub/launch"
	"github.com/wgjoin/wgjoin/internal/hub/setup"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// parseFile reads the file that a flag names, if it names one.
func parseFile[T any](stdin *settings.Stdin, flag, path string, parse func(string) (T, error), problems *fault.Problems) (value T) {
	if path == "" {
		return value
	}
	data, err := stdin.Read(path)
	if err == nil {
		value, err = parse(textfile.Clean(data))
	}
	problems.Add(flag, "", err)
	return value
}

func newHubUserData() *cobra.Command {
	cmd := &cobra.Command{Use: "user-data", Short: "Print the user data with which every instance of an allowed role joins", Args: noArguments}
	var o launch.Options
	flags := cmd.Flags()
	flags.SortFlags = false
	format := flags.String("format", string(launch.YAML), "`yaml` or mime for an image with wgjoin in it, script for one without")
	addSettings(cmd, settings.OfWorker(), settings.NodeLabel, settings.NodeTaint)
	includes := flags.StringArray("include", nil, "with mime: cloud-init `file` of your own; repeatable")
	flags.StringVar(&o.URL, "binary-url", "", "with script: `URL` of the wgjoin binary; {arch} in it becomes amd64 or arm64")
	flags.StringSliceVar(&o.SHA256, "binary-sha256", nil, "with script: its `sum`, once for each architecture")
	invitePath := flags.String("invite-file", "", "`file` (or -) with an invite to put in it, for instances that have no role")
	return reporting(cmd, func(admin hub.Admin, _ []string) (result, error) {
		var problems fault.Problems
		stdin, given := readInput(cmd).Stdin, readFlags(cmd, settings.OfWorker())
		invite := parseFile(stdin, "invite-file", *invitePath, protocol.ParseInvite, &problems)
		for _, path := range *includes {
			o.Parts = append(o.Parts, parseFile(stdin, "include "+path, path, func(text string) (launch.Part, error) {
				return launch.Part{Name: path, Text: strings.TrimLeft(text, " \n")}, nil
			}, &problems))
		}
		o.Format, o.Labels, o.Taints = launch.Format(strings.ToLower(*format)), given[settings.NodeLabel].Items, given[settings.NodeTaint].Items
		if err := append(problems, o.Check()...).Err(); err != nil {
			return nil, err
		}
		group, err := admin.Access(cmd.Context(), invite)
		if err != nil {
			return nil, err
		}
		for _, warning := range group.Warnings {
			cmd.PrintErrln("warning: " + warning)
		}
		text, err := o.Render(group.Access)
		return report.UserData{HubAccess: group.Access, Text: text}, err
	})
}

func newHubAutoscaler() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "autoscaler",
		Short:   "Print, or give k3s, a cluster-autoscaler that runs on this server",
		Example: "  wgjoin hub autoscaler --region us-east-2 --cluster-name k3s --credentials-file key --apply",
		Args:    noArguments,
	}
	var s autoscaler.Settings
	flags := cmd.Flags()
	flags.StringVar(&s.Region, "region", "", "the Auto Scaling groups' `region`")
	flags.StringVar(&s.ClusterName, "cluster-name", "", "`name` in the groups' tag k8s.io/cluster-autoscaler/NAME")
	flags.StringVar(&s.Image, "image", "", "container `image`; unset, that of the server's minor version")
	path := flags.String("credentials-file", "", "`file` (or -) with the access key of the autoscaler's IAM user, from which the Secret is made")
	apply := flags.Bool("apply", false, "write it to k3s's manifests folder, and print nothing")
	return asAdmin(cmd, func(admin hub.Admin, _ []string) error {
		printer, problems := newPrinter(), s.Check()
		defer printer.Close()
		if s.Credentials = parseFile(readInput(cmd).Stdin, "credentials-file", *path, autoscaler.ParseCredentials, &problems); len(problems) > 0 {
			return problems
		}
		manifest, err := setup.Autoscaler(cmd.Context(), admin.Root, s, *apply, printer.Print)
		fmt.Fprint(cmd.OutOrStdout(), manifest)
		return err
	})
}
