package netdump

import (
	"errors"

	"github.com/vishvananda/netlink"
)

// macOS has no netlink. There wgjoin only validates settings, for which a machine without links will do.

const (
	mainTable  = 0
	localRoute = 0
)

// Links is not supported.
func Links() ([]netlink.Link, error) { return nil, errors.ErrUnsupported }

// Addresses is not supported.
func Addresses(netlink.Link) ([]netlink.Addr, error) { return nil, errors.ErrUnsupported }

// Routes is not supported.
func Routes() ([]netlink.Route, error) { return nil, errors.ErrUnsupported }
