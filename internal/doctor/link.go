package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/k3s"
)

// CheckManagers fails if systemd-networkd or NetworkManager has taken the link. It reads the state that each keeps of
// every link. foreign says that the link is not wgjoin's, and may therefore be theirs.
func CheckManagers(name string, foreign bool) (string, error) {
	if foreign {
		return "", Skip(name + " is not wgjoin's")
	}
	link, err := netdump.Link(name)
	if err != nil {
		return "", skipUnread(name, err)
	}
	if link == nil {
		return "", Skip("there is no " + name)
	}

	networkdState, err := readIfExists(fmt.Sprintf("/run/systemd/netif/links/%d", link.Attrs().Index))
	if err != nil {
		return "", skipUnread("systemd-networkd's state", err)
	}
	if err := checkNetworkd(name, networkdState); err != nil {
		return "", err
	}

	managerState, err := readIfExists(fmt.Sprintf("/run/NetworkManager/devices/%d", link.Attrs().Index))
	if err != nil {
		return "", skipUnread("NetworkManager's state", err)
	}
	if err := checkNetworkManager(name, managerState); err != nil {
		return "", err
	}
	return "none has taken " + name, nil
}

const whyManagersHarm = "it may remove the link's address and routes, or change its port"

var (
	networkdFile          = regexp.MustCompile(`(?m)^NETWORK_FILE=(.+)$`)
	networkManagerManages = regexp.MustCompile(`(?m)^managed=(true|1)$`)
)

func checkNetworkd(link, state string) error {
	match := networkdFile.FindStringSubmatch(state)
	if match == nil || strings.Contains(state, "ADMIN_STATE=unmanaged") {
		return nil
	}
	return &fault.Error{
		What: fmt.Sprintf("systemd-networkd has taken %s, through %s", link, match[1]),
		Why:  whyManagersHarm,
		Fix: fmt.Sprintf(`printf '[Match]\nName=%s\n[Link]\nUnmanaged=yes\n' `+
			`>/etc/systemd/network/00-%[1]s.network; networkctl reload`, link),
	}
}

func checkNetworkManager(link, state string) error {
	if !networkManagerManages.MatchString(state) {
		return nil
	}
	return &fault.Error{
		What: "NetworkManager has taken " + link,
		Why:  whyManagersHarm,
		Fix: fmt.Sprintf(`printf '[keyfile]\nunmanaged-devices+=interface-name:%s\n' `+
			`>/etc/NetworkManager/conf.d/%[1]s.conf; systemctl reload NetworkManager`, link),
	}
}

// CheckOverlay fails unless flannel's device runs on the tunnel, and fits its MTU. fix says how this machine's k3s gets
// --flannel-iface.
func CheckOverlay(tunnelName, fix string) (string, error) {
	tunnel, err := netdump.Link(tunnelName)
	if err != nil {
		return "", skipUnread(tunnelName, err)
	}
	link, err := netdump.Link(k3s.Overlay)
	if err != nil {
		return "", skipUnread(k3s.Overlay, err)
	}
	overlay, isVXLAN := link.(*netlink.Vxlan)
	if tunnel == nil || !isVXLAN {
		return "", Skip("there is no " + k3s.Overlay + "; k3s may use another backend")
	}

	if overlay.VtepDevIndex != tunnel.Attrs().Index {
		return "", &fault.Error{
			What: fmt.Sprintf("flannel runs on %s, not on %s", describeLink(overlay.VtepDevIndex), tunnelName),
			Why:  "the Node turns Ready, but its pods cannot reach those of other nodes",
			Fix:  fix,
		}
	}
	if maxMTU := tunnel.Attrs().MTU - k3s.OverlayOverhead; overlay.MTU > maxMTU {
		what := fmt.Sprintf("%s has an MTU of %d, and %s carries %d", k3s.Overlay, overlay.MTU, tunnelName, maxMTU)
		return "", fault.New(what, "stop k3s, delete that link, and start k3s again")
	}
	return k3s.Overlay + " runs on " + tunnelName, nil
}

func describeLink(index int) string {
	link, err := netlink.LinkByIndex(index)
	if err != nil {
		return "another link"
	}
	return link.Attrs().Name
}

// CheckForwarding fails if the kernel does not forward packets, on the whole machine or on the tunnel's link.
func CheckForwarding(link string, ipv6 bool) (string, error) {
	if err := checkForwardingSysctl("IPv4", "net/ipv4/ip_forward"); err != nil {
		return "", err
	}
	if err := checkForwardingSysctl("IPv4", "net/ipv4/conf/"+link+"/forwarding"); err != nil {
		return "", err
	}
	if ipv6 {
		if err := checkForwardingSysctl("IPv6", "net/ipv6/conf/all/forwarding"); err != nil {
			return "", err
		}
	}
	return "on", nil
}

// checkForwardingSysctl passes a key that does not exist, since another check reports a missing link.
func checkForwardingSysctl(family, key string) error {
	value, err := readIfExists("/proc/sys/" + key)
	if err != nil {
		return skipUnread(key, err)
	}
	if value != "0\n" {
		return nil
	}
	return fault.New(family+" forwarding is off, so traffic for other machines and pods ends here",
		"run `sysctl -w "+key+"=1`, and remove what turns it off from /etc/sysctl.d")
}

// readIfExists returns a file's text, or "" if there is no such file.
func readIfExists(path string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(data), err
}

// skipUnread is the error of a check that cannot tell, because it could not read what it judges.
func skipUnread(what string, err error) error {
	return Skip(fmt.Sprintf("cannot read %s: %v", what, err))
}
