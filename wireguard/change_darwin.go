package wireguard

import (
	"errors"
	"os"

	"github.com/wgjoin/wgjoin/internal/netmap"
)

// On macOS the package reads wg-quick files, and makes no link.

func createInKernel(string, int) error { return errors.ErrUnsupported }

func applyLink(netmap.LinkDiff, int) error { return errors.ErrUnsupported }

func persist(string, *os.File) (int, error) { return 0, errors.ErrUnsupported }
