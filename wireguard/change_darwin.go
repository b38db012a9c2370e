package wireguard

import (
	"errors"
	"net/netip"
	"os"

	"github.com/wgjoin/wgjoin/internal/netmap"
)

// On macOS the package reads wg-quick files, and makes no link.

func createInKernel(string, int) error { return errors.ErrUnsupported }

func dropAddresses(int, []netip.Prefix) error { return errors.ErrUnsupported }

func applyLink(int, netmap.LinkDiff) error { return errors.ErrUnsupported }

func persist(string, *os.File) (int, error) { return 0, errors.ErrUnsupported }
