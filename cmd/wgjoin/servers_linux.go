package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/wgjoin/wgjoin/internal/hub/setup"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// The commands that add a server to a cluster, and take one out.

func newHubJoin() *cobra.Command {
	cmd := asAdmin(command("join", "Make this machine one more server and hub of a cluster"))
	cmd.Long = `Run the line that ` + "`wgjoin hub invite --server`" + ` prints, with this machine's own address.
The first such join backs the first server up, and moves it to embedded etcd. If this is cut short, run it again.
Use three servers, in one site: k3s supports etcd nowhere else.`
	addSettings(cmd, settings.OfWorker(),
		settings.Hub, settings.HubFingerprint, settings.InviteFile, settings.K3sMirror)
	addSettings(cmd, settings.OfHub(), settings.PublicAddress, settings.Port, settings.WGInterface, settings.K3sArg)
	cmd.Flag(string(settings.Hub)).Usage = "`host:port` of the hub that has invited this machine"
	cmd.Flag(string(settings.InviteFile)).Usage = "`file` that holds the server's invite, or - for standard input"
	cmd.Flag(string(settings.PublicAddress)).Usage = "`name` or address at which the others reach this machine"
	cmd.Flag(string(settings.K3sArg)).Usage = "further `--flag=value` for k3s server; repeatable"
	return makesHub(cmd, func(c call, o setup.Options) (result, error) {
		invitation, err := c.readInvitation()
		if err != nil {
			return nil, err
		}
		return setup.Join(c.Context(), o, invitation, c.given(settings.OfHub()))
	})
}

func (c call) readInvitation() (setup.Invitation, error) {
	checker := &settings.Checker{Layer: c.given(settings.OfWorker())}
	for _, name := range []settings.Name{settings.Hub, settings.HubFingerprint, settings.InviteFile} {
		if !checker.Layer.Has(name) {
			checker.Add(name, errors.New("is missing; use the line that `wgjoin hub invite --server` prints"))
		}
	}
	read := func(path string) (protocol.Invite, error) {
		data, err := c.stdin.Read(path)
		if err != nil {
			return protocol.Invite{}, err
		}
		return protocol.ParseInvite(string(data))
	}
	return setup.Invitation{
		Hubs:         settings.Items(checker, settings.Hub, protocol.ParseAddress),
		Fingerprints: settings.Items(checker, settings.HubFingerprint, protocol.ParseFingerprint),
		Invite:       settings.Field(checker, settings.InviteFile, read),
	}, checker.Problems.Err()
}

// changesServer is reports for a command whose plan needs no more than a yes.
func changesServer(cmd *cobra.Command, work func(call, setup.Options) (result, error)) *cobra.Command {
	dryRun, options := addDryRunFlag(cmd), addSetupFlags(cmd)
	return reports(brief(asAdmin(cmd)), func(c call) (result, error) {
		o, err := options(c)
		o.DryRun = *dryRun
		if err != nil {
			return nil, err
		}
		return work(c, o)
	})
}

func newHubShare() *cobra.Command {
	cmd := command("share", "Move k3s to etcd and the hub's records into it (what the first hub join sets off)")
	return changesServer(cmd, func(c call, o setup.Options) (result, error) { return setup.Share(c.Context(), o) })
}

func newHubLeave() *cobra.Command {
	cmd := command("leave", "Take this server out of a cluster that has others, etcd member included")
	return changesServer(cmd, func(c call, o setup.Options) (result, error) { return setup.Leave(c.Context(), o) })
}
