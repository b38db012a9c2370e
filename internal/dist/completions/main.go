// Command completions writes the packages' completion scripts into the folder that its argument names. The scripts hold
// only the program's name and ask the program for the rest, so a build need not run wgjoin to get them.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: completions FOLDER")
	}
	if err := writeScripts(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func writeScripts(dir string) error {
	const withDescriptions = true
	cmd := &cobra.Command{Use: "wgjoin"}
	if err := cmd.GenBashCompletionFileV2(filepath.Join(dir, "wgjoin.bash"), withDescriptions); err != nil {
		return err
	}
	if err := cmd.GenFishCompletionFile(filepath.Join(dir, "wgjoin.fish"), withDescriptions); err != nil {
		return err
	}
	return cmd.GenZshCompletionFile(filepath.Join(dir, "wgjoin.zsh"))
}
