package wireguard

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/netmap"
)

const (
	// ownGroup ("wgjn") marks the links that we made. Unlike an alias, a group is
	// set by the call that creates a link, so no crash can leave one unmarked.
	ownGroup = 0x77676a6e
	// ownProtocol marks the routes that we added, so that the operator's are left alone.
	ownProtocol netlink.RouteProtocol = 207
)

// observe reads the named link. Its device stays empty if no WireGuard answers
// for it, and also, with an error that wraps fs.ErrPermission, for a caller who is not root.
func observe(name string) (netmap.Link, error) {
	have, err := observeLink(name)
	if have.Index == 0 {
		return have, err
	}
	addresses, addressErr := netdump.Addresses(linkAt(have.Index))
	routes, routeErr := netdump.Routes()
	if err := cmp.Or(addressErr, routeErr); err != nil {
		return have, err
	}
	for _, address := range addresses {
		// The kernel gives a TUN device a link-local IPv6 address by itself.
		if prefix := netdump.Prefix(address.IPNet); !prefix.Addr().Is6() || !prefix.Addr().IsLinkLocalUnicast() {
			have.Addresses = append(have.Addresses, prefix)
		}
	}
	for _, r := range routes {
		if r.LinkIndex == have.Index && r.Protocol == ownProtocol && r.Dst != nil {
			have.Routes = append(have.Routes, netmap.Route{To: netdump.Prefix(r.Dst), Table: r.Table})
		}
	}
	have.Device, err = readDevice(name)
	return have, err
}

// observeLink leaves out addresses, routes and device.
func observeLink(name string) (netmap.Link, error) {
	link, err := netdump.Link(name)
	if link == nil {
		return netmap.Link{}, err
	}
	attrs := link.Attrs()
	return netmap.Link{
		Index: attrs.Index, MTU: attrs.MTU, Up: attrs.Flags&net.FlagUp != 0,
		Ours: attrs.Group == ownGroup, Userspace: link.Type() != "wireguard",
	}, nil
}

func readDevice(name string) (wgtypes.Device, error) {
	device, err := netdump.Device(name)
	// A socket that refuses is what a killed wireguard-go leaves behind.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ECONNREFUSED) {
		err = nil
	}
	return device, err
}

func linkAt(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}

// RemoveAll deletes every link that a [Tunnel] made, and returns their names. No Tunnel may be running.
func RemoveAll() (names []string, _ error) {
	links, err := netdump.Links()
	for _, link := range links {
		if attrs := link.Attrs(); attrs.Group == ownGroup {
			if err := netlink.LinkDel(link); err != nil {
				return names, fmt.Errorf("delete %s: %w", attrs.Name, err)
			}
			removeSocket(attrs.Name)
			names = append(names, attrs.Name)
		}
	}
	return names, err
}

// Status is a link as it is now, and its session with one peer.
type Status struct {
	// Index is the link's ifindex, or 0 if there is no such link.
	Index int
	MTU   int
	// Running says that the link is up and that a WireGuard serves it.
	Running   bool
	Userspace bool
	// Foreign says that no [Tunnel] made the link.
	Foreign   bool
	PublicKey string
	// Endpoint and Handshake are zero if there has been none.
	Endpoint  netip.AddrPort
	Handshake time.Time
	// Received counts the bytes from that peer. Unlike Handshake, it shows life whatever the clock has done.
	Received int64
}

// Inspect reads the named link, and the peer through which it reaches toward. It needs root.
func Inspect(name string, toward netip.Addr) (Status, error) {
	have, err := observeLink(name) // Not observe: this runs often, and a large cluster has many routes.
	if have.Index != 0 {
		have.Device, err = readDevice(name)
	}
	if err != nil || have.Index == 0 {
		return Status{}, err
	}
	status := Status{
		Index: have.Index, MTU: have.MTU, Userspace: have.Userspace, Foreign: !have.Ours,
		Running: have.Up && have.Device.Name != "",
	}
	if have.Device.Name != "" {
		status.PublicKey = have.Device.PublicKey.String()
	}
	bits := -1
	for _, peer := range have.Device.Peers {
		for _, allowed := range peer.AllowedIPs {
			if prefix := netdump.Prefix(&allowed); prefix.Contains(toward) && prefix.Bits() > bits {
				bits, status.Endpoint = prefix.Bits(), netdump.AddrPort(peer.Endpoint)
				status.Handshake, status.Received = peer.LastHandshakeTime, peer.ReceiveBytes
			}
		}
	}
	return status, nil
}

// Alive reports whether there is a session at now. WireGuard refuses keys that are 180 s old.
func (s Status) Alive(now time.Time) bool {
	return s.Running && !s.Handshake.IsZero() && now.Sub(s.Handshake).Abs() < 180*time.Second
}
