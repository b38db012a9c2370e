// Command completions writes the packages' completion scripts into a folder. They hold only
// the program's name and ask it for the rest, so a build need not run wgjoin to get them.
package main

import (
	"errors"
	"log"
	"os"

	"github.com/spf13/cobra"
)

func main() {
	cmd, base := &cobra.Command{Use: "wgjoin"}, os.Args[1]+"/wgjoin"
	err := errors.Join(cmd.GenBashCompletionFileV2(base+".bash", true),
		cmd.GenFishCompletionFile(base+".fish", true), cmd.GenZshCompletionFile(base+".zsh"))
	if err != nil {
		log.Fatal(err)
	}
}
