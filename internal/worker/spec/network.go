package spec

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// serverAddress is zero if the server is given by name.
func (a Access) serverAddress() netip.Addr {
	addr, _ := netip.ParseAddr(cmp.Or(a.Server, &url.URL{}).Hostname())
	return addr
}

// Link returns the Access's link, with what the server and this machine's past add to it.
func (s Spec) Link() netmap.NetMap {
	link, _ := s.Access.Link.KeepingAlive(s.Access.serverAddress())
	link.K3sHasRun, link.LastGood = s.Machine.K3sHasRun, s.Saved.LastGood
	link.KeepDirect = s.Access.Lease != nil
	return link
}

// Port returns the UDP port that the link should have if it is free, or 0 for any.
func (s Spec) Port() int {
	if s.Enrols() && s.DirectPaths {
		return cmp.Or(s.WGPort, settings.DefaultWGPort)
	}
	return s.WGPort
}

// checkWithoutHooks fails for a wg-quick file that works only with its hooks, unless wg-quick runs those.
func (c Settings) checkWithoutHooks(m Machine) error {
	link, server := c.Static.Link, c.Static.serverAddress()
	switch {
	case link == nil || m.ForeignLink || m.CertName != "": // A node that has joined has found some way.
		return nil
	case link.HookKey != "":
		return fmt.Errorf("its %s line loads a key, and wgjoin runs no hooks; "+
			"put that key in PrivateKey or PresharedKey, and remove the line", link.HookKey)
	case link.Reaches(server) && !link.RoutesTo(server):
		return fmt.Errorf("with its Table, no route would lead to the server %s, and wgjoin runs no hooks; "+
			"remove Table, and wgjoin routes what AllowedIPs lists", server)
	}
	return nil
}

// LinkWarnings name what a wg-quick file says that wgjoin takes otherwise, or that keeps other nodes away.
func (c Settings) LinkWarnings(m Machine) (warnings []string) {
	link, server := c.Static.Link, c.Static.serverAddress()
	if link == nil {
		return nil
	}
	warn := func(format string, args ...any) {
		warnings = append(warnings, "wg-config: "+fmt.Sprintf(format, args...))
	}
	if len(link.Narrowed) > 0 && !m.ForeignLink {
		warn("%s in AllowedIPs would send all traffic into the tunnel, so only %s is routed; put that in its place",
			strings.Join(settings.Texts(link.Narrowed), ", "), strings.Join(settings.Texts(link.Ranges()), ", "))
	}
	if link.ReachesOnly(server) {
		warn("AllowedIPs has only the server's address, so pods here cannot reach those of another worker; " +
			"give the tunnel's whole range, such as 10.207.0.0/16")
	}
	const why = "PersistentKeepalive is off, and behind a NAT an idle node could not be reached"
	if _, off := link.KeepingAlive(server); off && m.ForeignLink {
		warn(why + "; set it to 25")
	} else if off {
		warn(why + ", so wgjoin sends the server one every 25 s; remove that line")
	}
	return warnings
}

// CheckNetwork fails if this machine's pods could not talk in the Access's Network, on a link of this MTU.
func (s Spec) CheckNetwork(mtu int) error {
	cluster, link := s.Access.Network, s.Access.Link
	refuse := func(what, static, enrolled string) error {
		if s.Enrols() {
			static = enrolled
		}
		return fault.Refusal(fault.UnfitNetwork, what, static)
	}
	const anew = "set the server up anew with an IPv4 range first in cluster-cidr and service-cidr"
	const vxlan = "set flannel-backend: vxlan on the server"
	port := cmp.Or(s.Port(), link.ListenPort)
	carriesAll := len(link.Narrowed) > 0 && s.Machine.ForeignLink
	addresses := link.NodeIPs()
	switch {
	case !kube.HasIPv4(cluster.Pods) || !kube.HasIPv4(cluster.Services):
		return refuse("the cluster's ranges are IPv6 only, and wgjoin's nodes reach each other by IPv4", anew, anew)
	case addresses[0].Is6():
		return refuse("the cluster's pods have IPv4 addresses, and this machine has none on the tunnel",
			"add an IPv4 Address to wg-config, and its range to AllowedIPs", "")
	case cluster.DualStack() && len(addresses) == 1:
		return refuse("the cluster's pods have IPv6 addresses too, and this machine has none on the tunnel",
			"add an IPv6 Address to wg-config, and its range to AllowedIPs; the server's end needs the same",
			"upgrade wgjoin on the hub, and run there: wgjoin hub init")
	case cluster.DualStack() && mtu < k3s.DualStackMTU:
		const fix = "raise the MTU at both ends"
		return refuse(fmt.Sprintf("the tunnel's MTU is %d, and %s", mtu, k3s.WhyDualStackMTU), fix, fix)
	case cluster.Backend == k3s.HostGateway && !carriesAll &&
		slices.ContainsFunc(cluster.Pods, func(pods netip.Prefix) bool { return !link.Carries(pods) }):
		pods := strings.Join(settings.Texts(cluster.Pods), ", ")
		return refuse("the cluster's flannel-backend is host-gw, and the tunnel does not carry the pods' range "+pods,
			vxlan+"; or add that range to AllowedIPs here, and each node's part of it to its peer on the server", vxlan)
	case k3s.BackendUses(cluster.Backend, port):
		return refuse(fmt.Sprintf("flannel's own WireGuard needs UDP %d, which the tunnel has", port),
			"give it another with wg-port", "give it another with wg-port")
	}
	return nil
}
