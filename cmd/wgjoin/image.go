package main

import (
	"github.com/spf13/cobra"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/image"
	"github.com/wgjoin/wgjoin/internal/settings"
)

func newInstall() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "install",
		Short:   "For an image: put wgjoin, its units and k3s in place, and join nothing",
		Example: "  wgjoin install --cloud aws --k3s-version v1.34.3+k3s1 --airgap",
		Args:    noArguments,
	}
	addReleaseFlags(cmd)
	addSettings(cmd, settings.OfWorker(), settings.Cloud)
	dir := cmd.Flags().String("k3s-dir", "", "`folder` with the release's files and its checksum file, in place of a download")
	airgap := cmd.Flags().Bool("airgap", false, "add k3s's container images, so that a boot pulls none of them")
	addRootFlag(cmd)
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		printer, in := newPrinter(), readInput(cmd)
		defer printer.Close()
		checker := &settings.Checker{Layer: in.Given}
		o := image.Options{Root: readRoot(cmd), Release: host.ReadRelease(checker), Airgap: *airgap, Own: version}
		if o.Release.Dir = *dir; in.Given.Has(settings.Cloud) {
			o.Cloud = settings.Field(checker, settings.Cloud, settings.ParseCloud)
		}
		if len(checker.Problems) > 0 {
			return checker.Problems
		}
		result, err := image.Install(cmd.Context(), o, printer.Print)
		if err != nil {
			return err
		}
		return output.print(cmd, result)
	}
	return cmd
}

func newImage() *cobra.Command {
	check := &cobra.Command{Use: "check", Short: "Exit 1 if this machine holds an identity, or lacks something that a worker needs", Args: noArguments}
	addRootFlag(check)
	output := addOutputFlag(check)
	check.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := host.RequireRoot("image check"); err != nil { // Others cannot see what it looks for.
			return err
		}
		result := image.Check(readRoot(cmd))
		return output.judge(cmd, result, result.Fit)
	}
	cmd := &cobra.Command{Use: "image", Short: "Check a worker's image"}
	cmd.AddCommand(check)
	return cmd
}
