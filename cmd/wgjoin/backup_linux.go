package main

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/backup"
	"github.com/wgjoin/wgjoin/internal/hub/server"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// The commands that save a server, and bring it back.

func newHubBackup() *cobra.Command {
	cmd := asAdmin(command("backup FILE", "Save the hub's keys, settings and leases (- for standard output)"))
	withK3s := cmd.Flags().Bool("with-k3s", false, "add k3s's data and config; k3s stops for a moment, and pods run on")
	timeout := addTimeoutFlag(cmd)

	return runs(cmd, func(c call) error {
		if err := checkTimeout(*timeout); err != nil {
			return err
		}
		write := func(w io.Writer) error { return server.BackUpHub(c.Context(), c.root, w) }
		holds := "The backup holds the hub's private keys. It covers wgjoin only: --with-k3s adds k3s's data."
		if *withK3s {
			outliveTerminal()
			o := server.Options{Root: c.root, Timeout: *timeout, Sink: c.sink}
			write = func(w io.Writer) error { return server.BackUpWithK3s(c.Context(), o, w) }
			holds = "The backup holds all keys and Secrets of the cluster, and no volumes or images."
		}

		if err := c.saveBackup(c.args[0], write); err != nil {
			return err
		}
		backup.Note(c.root, *withK3s)
		c.PrintErrln(holds)
		return nil
	})
}

// saveBackup has write fill a file, or standard output.
func (c call) saveBackup(path string, write func(io.Writer) error) error {
	if path == "-" {
		if err := backup.SecureStream(os.Stdout); err != nil {
			return err
		}
		return write(c.OutOrStdout())
	}
	if err := backup.CheckPath(path); err != nil {
		return err
	}
	return disk.Fill(path, 0o600, write)
}

func newHubRestore() *cobra.Command {
	cmd := command("restore FILE", "Make this machine the hub of a backup (- for standard input)")
	cmd.Long = `A backup that was made with --with-k3s rebuilds the whole server, with the k3s version that it had.
For any other, restore k3s's data first.`
	addReleaseFlags(cmd)
	addSettings(cmd, settings.OfHub(), settings.PublicAddress)
	setUsage(cmd, settings.PublicAddress, "`name` or address of this machine, if that is not the backup's")
	replaceCluster := cmd.Flags().Bool("replace-cluster", false, "allow a backup of another cluster than the one here")

	return makesHub(cmd, func(c call, o server.Options) (result, error) {
		file, err := openBackup(c.args[0])
		if err != nil {
			return nil, fault.Usage(err.Error(), "")
		}
		defer file.Close()
		args := server.RestoreArgs{Given: c.given(settings.OfHub()), ReplaceCluster: *replaceCluster}
		return server.Restore(c.Context(), o, file, c.args[0], args)
	})
}

// openBackup returns a file that can be read more than once, which for a pipe is a copy.
func openBackup(path string) (*os.File, error) {
	if path == "-" {
		defer os.Stdin.Close() // It is used up, and can answer no question.
		return backup.Spool(os.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(0, io.SeekCurrent); err == nil {
		return file, nil
	}
	defer file.Close()
	return backup.Spool(file)
}
