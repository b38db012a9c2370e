package netdump

import (
	"errors"

	"github.com/vishvananda/netlink"
)

// macOS has no netlink. It only validates settings, for which a machine without links will do.

const mainTable, localRoute = 0, 0

// Links lists none.
func Links() ([]netlink.Link, error) { return nil, errors.ErrUnsupported }

// Addresses lists none.
func Addresses(netlink.Link) ([]netlink.Addr, error) { return nil, errors.ErrUnsupported }

// Routes lists none.
func Routes() ([]netlink.Route, error) { return nil, errors.ErrUnsupported }
