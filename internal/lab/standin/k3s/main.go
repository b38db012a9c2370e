// Command k3s is the lab's stand-in for k3s. It is test code.
package main

import (
	"log"
	"os"

	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

func main() {
	if err := standin.Main(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
