package direct

import (
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// kernel changes the nftables table and the link's direct peers. Its methods must not run concurrently.
type kernel struct {
	link    string
	cluster []netip.Prefix
	table   firewall.Swap
}

func newKernel(cfg Config) kernel {
	return kernel{
		link:    cfg.Interface,
		cluster: cfg.Cluster,
		table:   firewall.Swap{Tunnel: cfg.Interface, Own: cfg.Address},
	}
}

// RemoveTable deletes the table of the direct paths, if there is one.
func RemoveTable(sink progress.Sink) error {
	var table firewall.Swap
	defer table.Close()

	existed, err := table.Remove()
	if err != nil {
		return err
	}
	if existed {
		sink.Changed("remove the nftables table " + firewall.SwapTable)
	}
	return nil
}

// fillTable lets these workers, and no others, use direct paths for a time.
func (k *kernel) fillTable(paths []*path, life time.Duration) error {
	addresses := make([]netip.Addr, len(paths))
	for i, p := range paths {
		addresses[i] = p.Address
	}
	return k.table.Apply(addresses, life)
}

// setPeers leaves the link with these direct peers, and no others.
func (k *kernel) setPeers(paths []*path) error {
	aliases := make(map[wgtypes.Key]netip.Addr, len(paths))
	for _, p := range paths {
		aliases[p.key()] = p.alias()
	}
	device, err := netdump.Device(k.link)
	if err != nil {
		return err
	}
	return k.changePeers(netmap.DiffDirect(aliases, device.Peers))
}

func (k *kernel) changePeers(changes []wgtypes.PeerConfig) error {
	if len(changes) == 0 {
		return nil
	}
	return netdump.ConfigureDevice(k.link, wgtypes.Config{Peers: changes})
}

// call starts handshakes with the workers that are due, and ends the attempts at the ones that are silent.
func (k *kernel) call(now time.Time, due, silent []*path) error {
	if len(due) == 0 && len(silent) == 0 {
		return nil
	}
	device, err := netdump.Device(k.link)
	if err != nil {
		return err
	}
	peers := netmap.PeersByKey(device)

	var changes []wgtypes.PeerConfig
	for _, p := range due {
		old := peers[p.key()]
		var handshake time.Time
		if old != nil {
			handshake = old.LastHandshakeTime
		}
		if at := p.call(now, handshake, k.ifCallable(p.Local), k.ifCallable(p.Seen)); at.IsValid() {
			changes = append(changes, replacePeer(p, old, at)...)
		}
	}
	for _, p := range silent {
		changes = append(changes, replacePeer(p, peers[p.key()], netip.AddrPort{})...)
	}
	return k.changePeers(changes)
}

// replacePeer returns the changes that make a worker's peer anew, at an endpoint or with none. With the old peer,
// WireGuard would wait 5 s to try another endpoint, and go on trying for 90 s. A new peer also means that no session
// ever moves to an endpoint that a worker has only claimed, so such an endpoint gets nothing but handshakes.
func replacePeer(p *path, old *wgtypes.Peer, at netip.AddrPort) []wgtypes.PeerConfig {
	if old != nil && !netmap.IsDirect(*old) { // The worker claims the key of a hub.
		return nil
	}
	add := netmap.DirectPeer(p.key(), p.alias(), at)
	if old == nil || old.Endpoint == nil { // Such a peer may be answering that worker's own call.
		return []wgtypes.PeerConfig{add}
	}
	return []wgtypes.PeerConfig{{PublicKey: p.key(), Remove: true}, add}
}

// ifCallable returns zero for an endpoint that is not another machine's, outside the cluster.
func (k *kernel) ifCallable(endpoint netip.AddrPort) netip.AddrPort {
	if !protocol.Callable(endpoint) {
		return netip.AddrPort{}
	}
	for _, prefix := range k.cluster {
		if prefix.Contains(endpoint.Addr()) {
			return netip.AddrPort{}
		}
	}
	if routes, err := netlink.RouteGet(endpoint.Addr().AsSlice()); err != nil || routes[0].Type != unix.RTN_UNICAST {
		return netip.AddrPort{}
	}
	return endpoint
}
