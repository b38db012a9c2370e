package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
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
		group, err := admin.NewClient(c.root).GroupAccess(c.Context(), invite.Text.Reveal())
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

func newHubAWSIdentity() *cobra.Command {
	cmd := asAdmin(command("aws-identity", "Let AWS trust this cluster's service accounts, in place of a key"))
	cmd.Long = `Make the cluster an OIDC issuer, and print its two public documents for the module's aws_identity.
The first run restarts k3s; tokens that exist stay good. Later runs need no flags, and print the documents again.`
	cmd.Example = "  wgjoin hub aws-identity --region us-east-2 >identity.json"
	var place setup.IssuerPlace
	flags := cmd.Flags()
	flags.StringVar(&place.Region, "region", "", "`region` in which the module makes the bucket for the documents")
	flags.StringVar(&place.Bucket, "bucket", "", "`name` of that bucket; unset, a random one")
	flags.StringVar(&place.URL, "issuer", "", "`URL` at which you serve the documents yourself, in place of a bucket")
	return makesHub(cmd, func(c call, o setup.Options) (result, error) {
		return setup.AWSIdentity(c.Context(), o, place)
	})
}

func newHubAutoscaler() *cobra.Command {
	cmd := asAdmin(command("autoscaler", "Print, or give k3s, a cluster-autoscaler that runs on this server"))
	cmd.Long = `Print the manifest of a cluster-autoscaler that runs on this server, or with --apply give it to k3s.
--apply remembers the region, the cluster's name, the role and the arguments for later runs.`
	cmd.Example = "  wgjoin hub autoscaler --region us-east-2 --cluster-name k3s --role-arn ARN --apply"
	var s autoscaler.Settings
	flags := cmd.Flags()
	flags.StringVar(&s.Region, "region", "", "the Auto Scaling groups' `region`")
	flags.StringVar(&s.ClusterName, "cluster-name", "", "`name` in the groups' tag k8s.io/cluster-autoscaler/NAME")
	flags.StringVar(&s.Role, "role-arn", "", "`ARN` of the role that it assumes, with no key; see hub aws-identity")
	path := flags.String("credentials-file", "",
		"`file` (or -) with the access key of the autoscaler's IAM user, in place of a role")
	flags.StringVar(&s.Image, "image", "", "container `image`; unset, the newest known for the server's minor version")
	flags.StringArrayVar(&s.Args, "autoscaler-arg", nil,
		"`name=value` for cluster-autoscaler, or none to forget those of earlier runs; repeatable")
	apply := flags.Bool("apply", false, "write it to k3s's manifests folder, and print nothing")
	return runs(cmd, func(c call) error {
		var problems fault.Problems
		s.Credentials = parseFile(c, "credentials-file", *path, autoscaler.ParseCredentials, &problems)
		manifest, err := setup.Autoscaler(c.Context(), c.root, s, problems, *apply, c.sink)
		fmt.Fprint(c.OutOrStdout(), manifest)
		return err
	})
}
