package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/server"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/upgrade"
)

func newUpgrade() *cobra.Command {
	cmd := command("upgrade", "Replace k3s on the server or on a worker, and wait until it is Ready")
	cmd.Long = `Check the skew, download and verify the release, restart k3s, and wait until the Node is Ready.
A worker gets its old k3s back if the new one fails. The server is backed up first. Upgrade the server first.`
	cmd.Example = "  wgjoin upgrade --k3s-version v1.34.3+k3s1"
	addSettings(cmd, settings.OfWorker(), settings.K3sVersion, settings.K3sMirror)
	setUsage(cmd, settings.K3sVersion, "k3s `version` to go to, such as v1.34.3+k3s1")
	dryRun := addDryRunFlag(cmd)
	timeout := addTimeoutFlag(cmd)

	return reports(brief(cmd), func(c call) (result, error) {
		release, err := c.readUpgradeRelease()
		if err != nil {
			return nil, err
		}
		if err := checkTimeout(*timeout); err != nil {
			return nil, err
		}
		if err := host.RequireRoot("upgrade"); err != nil {
			return nil, err
		}

		outliveTerminal()
		if c.root.Has(host.HubConfig) {
			o := server.Options{Root: c.root, Release: release, DryRun: *dryRun, Timeout: *timeout, Sink: c.sink}
			return server.Upgrade(c.Context(), o)
		}
		o := upgrade.Options{Root: c.root, Release: release, DryRun: *dryRun, Timeout: *timeout, Sink: c.sink}
		return upgrade.Run(c.Context(), o)
	})
}

// readUpgradeRelease takes a mirror from a worker's saved settings too, but never the version.
func (c call) readUpgradeRelease() (host.Release, error) {
	saved := sources.Open(c.input()).File().Layer
	delete(saved, settings.K3sVersion)

	checker := &settings.Checker{Layer: settings.Merge(c.input().Given, saved)}
	release := host.ReadRelease(checker)
	if !checker.Layer.Has(settings.K3sVersion) {
		checker.Add(settings.K3sVersion, errors.New("is missing; give the release to go to, such as v1.34.3+k3s1"))
	}
	return release, checker.Problems.Err()
}
