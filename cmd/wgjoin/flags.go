package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wgjoin/wgjoin/internal/settings"
)

func addRootFlag(cmd *cobra.Command) {
	cmd.Flags().String("root", "", "`folder` to prefix to wgjoin's and k3s's own files")
}

// addSettingFlags gives cmd every flag of a worker's config.
func addSettingFlags(cmd *cobra.Command) {
	addSettings(cmd)
	cmd.Flags().String("config", "", "config `file` to use in place of /etc/wgjoin/config.yaml")
	addRootFlag(cmd)
}

// addSettings gives cmd a flag for each of these settings, or for all. Values stay
// text here, so that every bad one can be reported at once.
func addSettings(cmd *cobra.Command, only ...settings.Name) {
	flags := cmd.Flags()
	flags.SortFlags = false
	for _, d := range settings.All() {
		if len(only) > 0 && !slices.Contains(only, d.Name) {
			continue
		}
		name := string(d.Name)
		switch d.Shape {
		case settings.List, settings.CommaList:
			flags.StringArray(name, nil, d.Help+"; repeatable")
		case settings.Bool:
			flags.VarPF(&boolText{d.Default}, name, "", d.Help).NoOptDefVal = "true"
		case settings.Text:
			flags.String(name, d.Default, d.Help)
		}
		if d.FileOf == "" && d.Name != settings.WGConfig {
			_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(d.Choices, cobra.ShellCompDirectiveNoFileComp))
		}
	}
}

// addReleaseFlags is for the commands that have no server to learn a version from.
func addReleaseFlags(cmd *cobra.Command) {
	addSettings(cmd, settings.K3sVersion, settings.K3sChannel, settings.K3sChannelURL, settings.K3sMirror)
	cmd.Flag(string(settings.K3sVersion)).Usage = "k3s `version` to download, such as v1.34.3+k3s1"
	cmd.Flag(string(settings.K3sChannel)).Usage = "`channel` to take the version from, such as stable or v1.34"
}

type boolText struct{ text string }

func (b *boolText) String() string { return b.text }
func (b *boolText) Type() string   { return "bool" }

func (b *boolText) Set(text string) error {
	b.text = text
	return nil
}

func readInput(cmd *cobra.Command) settings.Input {
	in := settings.Input{InstallExec: os.Getenv("INSTALL_K3S_EXEC"), Stdin: &settings.Stdin{Reader: cmd.InOrStdin()}}
	// A command that lacks one of these flags gets the empty string.
	in.Root, _ = cmd.Flags().GetString("root")
	in.Config, _ = cmd.Flags().GetString("config")
	if in.Root == "/" {
		in.Root = ""
	}
	in.Given = settings.Merge(readFlags(cmd), settings.FromEnvironment(os.Getenv))
	return in
}

func readFlags(cmd *cobra.Command) settings.Layer {
	layer := settings.Layer{}
	for _, d := range settings.All() {
		flag := cmd.Flags().Lookup(string(d.Name))
		if flag == nil || !flag.Changed {
			continue
		}
		items := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			items = list.GetSlice()
		}
		layer.Set(d.Name, "--"+flag.Name, items...)
	}
	return layer
}

var plainWord = regexp.MustCompile(`^[a-z][a-z-]{0,24}$`)

// noArguments repeats only a plain word, because a stray argument may be a token.
func noArguments(_ *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case args[0] == "true" || args[0] == "false":
		return fmt.Errorf("unexpected argument %q; join it to its flag with =, as in --start-k3s=false", args[0])
	case plainWord.MatchString(args[0]):
		return fmt.Errorf("unexpected argument %q", args[0])
	default:
		return errors.New("unexpected argument; each value needs its flag")
	}
}

func explainFlagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if unknown.GetSpecifiedShortnames() != "" { // pflag would repeat the value of a -token=... too.
		return fmt.Errorf("unknown flag -%s; long flags take two dashes", unknown.GetSpecifiedName())
	}
	if near := settings.Nearest(unknown.GetSpecifiedName()); cmd.Flags().Lookup(string(near)) != nil {
		return fmt.Errorf("%w; did you mean --%s?", err, near)
	}
	return err
}
