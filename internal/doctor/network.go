package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/k3s"
)

// CheckNames resolves those of the hosts that are no addresses.
func CheckNames(ctx context.Context, hosts ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, AnswerLimit)
	defer cancel()
	detail := "no name needs it"
	for _, host := range hosts {
		if _, err := netip.ParseAddr(host); err == nil {
			continue
		}
		addr, err := resolve.First(ctx, host)
		if err != nil {
			return "", fault.Wrap(err, "cannot resolve "+host,
				"check that name's record, and this machine's /etc/resolv.conf")
		}
		detail = fmt.Sprintf("%s is %s", host, addr)
	}
	return detail, nil
}

var (
	networkdFile = regexp.MustCompile(`(?m)^NETWORK_FILE=(.+)$`)
	nmManaged    = regexp.MustCompile(`(?m)^managed=(true|1)$`)
)

// CheckManagers reads what systemd-networkd and NetworkManager note of each link.
func CheckManagers(name string, foreign bool) (string, error) {
	if foreign {
		return "", Skip(name + " is not wgjoin's")
	}
	link, err := netdump.Link(name)
	if link == nil {
		return "", errors.Join(err, Skip("there is no "+name))
	}
	const harm = "it may remove the link's address and routes, or change its port"
	state, _ := os.ReadFile(fmt.Sprint("/run/systemd/netif/links/", link.Attrs().Index)) // Neither need be installed.
	match := networkdFile.FindSubmatch(state)
	if match != nil && !strings.Contains(string(state), "ADMIN_STATE=unmanaged") {
		return "", &fault.Error{
			What: fmt.Sprintf("systemd-networkd has taken %s, through %s", name, match[1]), Why: harm,
			Fix: fmt.Sprintf(`printf '[Match]\nName=%s\n[Link]\nUnmanaged=yes\n' `+
				`>/etc/systemd/network/00-%[1]s.network; networkctl reload`, name),
		}
	}
	state, _ = os.ReadFile(fmt.Sprint("/run/NetworkManager/devices/", link.Attrs().Index))
	if nmManaged.Match(state) {
		return "", &fault.Error{
			What: "NetworkManager has taken " + name, Why: harm,
			Fix: fmt.Sprintf(`printf '[keyfile]\nunmanaged-devices+=interface-name:%s\n' `+
				`>/etc/NetworkManager/conf.d/%[1]s.conf; systemctl reload NetworkManager`, name),
		}
	}
	return "none has taken " + name, nil
}

// CheckOverlay compares flannel's device with the tunnel. fix says how this machine's k3s gets --flannel-iface.
func CheckOverlay(tunnelName, fix string) (string, error) {
	tunnel, _ := netdump.Link(tunnelName)
	link, err := netdump.Link(k3s.Overlay)
	overlay, isVXLAN := link.(*netlink.Vxlan)
	if tunnel == nil || !isVXLAN {
		return "", errors.Join(err, Skip("there is no "+k3s.Overlay+"; k3s may use another backend"))
	}
	if overlay.VtepDevIndex != tunnel.Attrs().Index {
		under := "another link"
		if link, err := netlink.LinkByIndex(overlay.VtepDevIndex); err == nil {
			under = link.Attrs().Name
		}
		return "", &fault.Error{What: fmt.Sprintf("flannel runs on %s, not on %s", under, tunnelName),
			Why: "the Node turns Ready, but its pods cannot reach those of other nodes", Fix: fix}
	}
	if room := tunnel.Attrs().MTU - k3s.OverlayOverhead; overlay.MTU > room {
		what := fmt.Sprintf("%s has an MTU of %d, and %s carries %d", k3s.Overlay, overlay.MTU, tunnelName, room)
		return "", fault.New(what, "stop k3s, delete that link, and start k3s again")
	}
	return k3s.Overlay + " runs on " + tunnelName, nil
}

// CheckForwarding looks at the kernel's switches for the whole machine and for the tunnel.
func CheckForwarding(link string, ipv6 bool) (string, error) {
	keys := []string{"net/ipv4/ip_forward", "net/ipv4/conf/" + link + "/forwarding"}
	if ipv6 {
		keys = append(keys, "net/ipv6/conf/all/forwarding")
	}
	for _, key := range keys {
		if value, _ := os.ReadFile("/proc/sys/" + key); string(value) == "0\n" { // The link has its own check.
			family := "IPv" + key[len("net/ipv"):][:1]
			return "", fault.New(family+" forwarding is off, so traffic for other machines and pods ends here",
				"run `sysctl -w "+key+"=1`, and remove what turns it off from /etc/sysctl.d")
		}
	}
	return "on", nil
}

// CheckPassage fails if nftables would drop one of these packets. That covers iptables-nft, ufw and firewalld.
func CheckPassage(packets ...firewall.Packet) (string, error) {
	for _, p := range packets {
		chain, blocked, err := firewall.Blocker(p)
		switch {
		case errors.Is(err, firewall.ErrUnavailable):
			return "", Skip(err.Error())
		case err != nil:
			return "", err
		case blocked:
			what := fmt.Sprintf("the nftables chain %s drops %s that arrives on %s", chain, p.Port, p.In)
			if p.Range.IsValid() {
				what += " from the cluster's range " + p.Range.String()
			}
			if p.Out != "" {
				what += " to be forwarded"
			}
			return "", fault.New(what, "allow it in the tool that keeps that chain, or for now: "+chain.Allow(p))
		}
	}
	return "nftables lets the cluster's traffic in", nil
}

// FromPods returns what this machine's pods send to one of its ports. k3s asks that both ranges be let in: a packet
// has a service's address as its source where kube-proxy uses IPVS.
func FromPods(pods, services []netip.Prefix, node netip.Addr, port firewall.Port) []firewall.Packet {
	return firewall.Packet{In: k3s.Bridge, To: node, Port: port}.FromRanges(slices.Concat(pods, services)...)
}

// CheckServiceAddress connects to the address at which pods find the API: the first of the services' range.
func CheckServiceAddress(ctx context.Context, services []netip.Prefix) (string, error) {
	if len(services) == 0 {
		return "", Skip("the services' range is not known")
	}
	ctx, cancel := context.WithTimeout(ctx, AnswerLimit)
	defer cancel()
	address := netip.AddrPortFrom(services[0].Masked().Addr().Next(), 443).String()
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}} //nolint:gosec // Nothing is sent.
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		what := "the API's service address " + address + " cannot be reached from this node"
		return "", fault.Wrap(err, what+", so its pods cannot use the API",
			"`kubectl get endpoints kubernetes` must show the server's tunnel address; if not, "+
				"set its advertise-address. If it does, see kube-proxy's lines in k3s's journal here")
	}
	return address + " answers", conn.Close()
}
