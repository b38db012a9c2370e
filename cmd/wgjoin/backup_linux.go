package main

import (
	"cmp"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/backup"
	"github.com/wgjoin/wgjoin/internal/hub/setup"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/upgrade"
)

// The commands that save a server, bring it back, and upgrade it.

func newHubBackup() *cobra.Command {
	cmd := asAdmin(command("backup FILE", "Save the hub's keys, settings and leases (- for standard output)"))
	withK3s := cmd.Flags().Bool("with-k3s", false, "add k3s's data and config; k3s stops for a moment, and pods run on")
	timeout := addTimeoutFlag(cmd)
	return runs(cmd, func(c call) (err error) {
		path, o := c.args[0], setup.Options{Root: c.root, Timeout: *timeout, Sink: c.sink}
		write := func(w io.Writer) error { return setup.BackUp(c.Context(), o, w, *withK3s) }
		if *withK3s {
			outliveTerminal()
		}
		info, statErr := os.Lstat(path)
		switch {
		case *timeout <= 0:
			err = checkTimeout(*timeout)
		case path == "-" && term.IsTerminal(unix.Stdout):
			err = fault.Usage("a backup holds private keys, and is not for a terminal", "name a file")
		case path == "-":
			err = write(c.OutOrStdout())
		case statErr == nil && !info.Mode().IsRegular():
			err = errors.New(path + " is not a plain file; give one, or - for standard output")
		default:
			err = disk.Fill(path, 0o600, write)
		}
		if err != nil {
			return err
		}
		backup.Note(c.root, *withK3s)
		if *withK3s {
			c.PrintErrln("The backup holds all keys and Secrets of the cluster, and no volumes or images.")
		} else {
			c.PrintErrln("The backup holds the hub's private keys. It covers wgjoin only: --with-k3s adds k3s's data.")
		}
		return nil
	})
}

func newHubRestore() *cobra.Command {
	cmd := command("restore FILE", "Make this machine the hub of a backup (- for standard input)")
	cmd.Long = `A backup that was made with --with-k3s rebuilds the whole server, with the k3s version that it had.
For any other, restore k3s's data first.`
	addReleaseFlags(cmd)
	return makesHub(cmd, func(c call, o setup.Options) (result, error) {
		file, err := openTwice(c.args[0])
		if err != nil {
			return nil, fault.Usage(err.Error(), "")
		}
		defer file.Close()
		return setup.Restore(c.Context(), o, file, c.args[0])
	})
}

// openTwice returns a file that can be read more than once, which for a pipe is a copy.
func openTwice(path string) (file *os.File, err error) {
	file = os.Stdin
	if path != "-" {
		file, err = os.Open(path)
		if err != nil {
			return nil, err
		}
	}
	if _, err := file.Seek(0, io.SeekCurrent); err == nil && path != "-" {
		return file, nil
	}
	defer file.Close()
	return setup.SpoolBackup(file)
}

func newUpgrade() *cobra.Command {
	cmd := command("upgrade", "Replace k3s on the server or on a worker, and wait until it is Ready")
	cmd.Long = `Check the skew, download and verify the release, restart k3s, and wait until the Node is Ready.
A worker gets its old k3s back if the new one fails. The server is backed up first. Upgrade the server first.`
	cmd.Example = "  wgjoin upgrade --k3s-version v1.34.3+k3s1"
	addSettings(cmd, settings.OfWorker(), settings.K3sVersion, settings.K3sMirror)
	cmd.Flag(string(settings.K3sVersion)).Usage = "k3s `version` to go to, such as v1.34.3+k3s1"
	dryRun, timeout := addDryRunFlag(cmd), addTimeoutFlag(cmd)
	return reports(brief(cmd), func(c call) (result, error) {
		saved := sources.Open(c.input()).File().Layer // It may name a mirror.
		delete(saved, settings.K3sVersion)
		checker := &settings.Checker{Layer: settings.Merge(c.input().Given, saved)}
		release := host.ReadRelease(checker)
		if !checker.Layer.Has(settings.K3sVersion) {
			checker.Add(settings.K3sVersion, errors.New("is missing; give the release to go to, such as v1.34.3+k3s1"))
		}
		if err := cmp.Or(checker.Problems.Err(), checkTimeout(*timeout), host.RequireRoot("upgrade")); err != nil {
			return nil, err
		}
		outliveTerminal()
		if c.root.Has(host.HubConfig) {
			return setup.Upgrade(c.Context(),
				setup.Options{Root: c.root, Release: release, DryRun: *dryRun, Timeout: *timeout, Sink: c.sink})
		}
		return upgrade.Run(c.Context(),
			upgrade.Options{Root: c.root, Release: release, DryRun: *dryRun, Timeout: *timeout, Sink: c.sink})
	})
}
