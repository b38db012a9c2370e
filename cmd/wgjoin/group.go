package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/autoscaler"
	"github.com/wgjoin/wgjoin/internal/hub/launch"
	"github.com/wgjoin/wgjoin/internal/hub/setup"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/textfile"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
)

// The commands that prepare an Auto Scaling group.

// parseFile reads the file that a flag names, if it names one.
func parseFile[T any](c call, flag, path string, parse func(string) (T, error), problems *fault.Problems) (value T) {
	if path == "" {
		return value
	}
	data, err := c.stdin.Read(path)
	if err == nil {
		value, err = parse(textfile.Clean(data))
	}
	problems.Add(flag, "", err)
	return value
}

func newHubUserData() *cobra.Command {
	cmd := asAdmin(command("user-data", "Print the user data with which every instance of an allowed role joins"))
	var o launch.Options
	flags := cmd.Flags()
	format := flags.String("format", "yaml", "`yaml` or mime for an image with wgjoin in it, script for one without")
	addSettings(cmd, settings.OfWorker(), settings.NodeLabel, settings.NodeTaint)
	includes := flags.StringArray("include", nil, "with mime: cloud-init `file` of your own; repeatable")
	flags.StringVar(&o.URL, "binary-url", "",
		"with script: `URL` of the wgjoin binary; {arch} in it becomes amd64 or arm64")
	flags.StringSliceVar(&o.SHA256, "binary-sha256", nil, "with script: its `sum`, once for each architecture")
	invitePath := flags.String("invite-file", "",
		"`file` (or -) with an invite to put in it, for instances that have no role")
	return reports(cmd, func(c call) (result, error) {
		var problems fault.Problems
		invite := parseFile(c, "invite-file", *invitePath, protocol.ParseInvite, &problems)
		for _, path := range *includes {
			var part launch.Part
			data, err := c.stdin.Read(path)
			if err == nil {
				part, err = launch.ReadPart(path, data)
			}
			problems.Add("include "+path, "", err)
			o.Parts = append(o.Parts, part)
		}
		given := c.given(settings.OfWorker())
		o.Labels, o.Taints = given[settings.NodeLabel].Items, given[settings.NodeTaint].Items
		o.Format = launch.Format(strings.ToLower(*format))
		if err := append(problems, o.Check()...).Err(); err != nil {
			return nil, err
		}
		group, err := hub.Ask(c.Context(), c.root, api.UserData, invite.Text.Reveal())
		if err != nil {
			return nil, err
		}
		text, err := o.Render(group.Access)
		if err != nil {
			return nil, err
		}
		warnings, err := o.Review(text, func(layer settings.Layer) fault.Problems {
			_, problems := spec.ParseSettings(layer, nil)
			return problems
		})
		if err != nil {
			return nil, err
		}
		for _, warning := range append(group.Warnings, warnings...) {
			c.PrintErrln("warning: " + warning)
		}
		return report.UserData{HubAccess: group.Access, Text: text}, nil
	})
}

func newHubAutoscaler() *cobra.Command {
	cmd := asAdmin(command("autoscaler", "Print, or give k3s, a cluster-autoscaler that runs on this server"))
	cmd.Example = "  wgjoin hub autoscaler --region us-east-2 --cluster-name k3s --credentials-file key --apply"
	var s autoscaler.Settings
	flags := cmd.Flags()
	flags.StringVar(&s.Region, "region", "", "the Auto Scaling groups' `region`")
	flags.StringVar(&s.ClusterName, "cluster-name", "", "`name` in the groups' tag k8s.io/cluster-autoscaler/NAME")
	flags.StringVar(&s.Image, "image", "", "container `image`; unset, that of the server's minor version")
	path := flags.String("credentials-file", "",
		"`file` (or -) with the access key of the autoscaler's IAM user, from which the Secret is made")
	apply := flags.Bool("apply", false, "write it to k3s's manifests folder, and print nothing")
	return runs(cmd, func(c call) error {
		problems := s.Check()
		s.Credentials = parseFile(c, "credentials-file", *path, autoscaler.ParseCredentials, &problems)
		if len(problems) > 0 {
			return problems
		}
		manifest, err := setup.Autoscaler(c.Context(), c.root, s, *apply, c.sink)
		fmt.Fprint(c.OutOrStdout(), manifest)
		return err
	})
}
