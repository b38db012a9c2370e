package lab

import (
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The functions in this file act on the network namespace of the calling thread.

// SetUp gives a link of the calling thread's namespace these addresses, and brings the link up.
func SetUp(name string, addresses ...netip.Prefix) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	for _, address := range addresses {
		parsed, err := netlink.ParseAddr(address.String())
		if err != nil {
			return err
		}
		parsed.Flags = unix.IFA_F_NODAD
		if err := netlink.AddrAdd(link, parsed); err != nil {
			return err
		}
	}
	return netlink.LinkSetUp(link)
}

// addLink creates a link with these addresses, and brings the link up.
func addLink(link netlink.Link, addresses ...netip.Prefix) error {
	if err := netlink.LinkAdd(link); err != nil {
		return err
	}
	return SetUp(link.Attrs().Name, addresses...)
}

// newCable describes a veth pair whose far end is in other namespaces.
func newCable(name, farName string, far namespaces) *netlink.Veth {
	cable := netlink.NewVeth(netlink.LinkAttrs{Name: name, TxQLen: -1})
	cable.PeerName = farName
	cable.PeerNamespace = far.network()
	return cable
}

func enableForwarding() error { return setSysctl("net/ipv4/ip_forward", "1") }

func setSysctl(key, value string) error { return os.WriteFile("/proc/sys/"+key, []byte(value), 0o600) }
