package direct

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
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

// usable reports whether a worker can have a direct path to this one.
func (w *worker) usable(p *path) bool {
	_, theirs := netmap.Alias(p.Address)
	_, ours := netmap.Alias(w.Address)
	return theirs && ours && p.Ability == protocol.Able
}

func (p *path) key() wgtypes.Key {
	key, _ := wgtypes.ParseKey(p.PublicKey) // The hub has checked it.
	return key
}

func (p *path) alias() netip.Addr {
	alias, _ := netmap.Alias(p.Address)
	return alias
}

// sync makes the table and the link's peers match the list. It reports whether nothing is left of any other worker.
func (w *worker) sync(now time.Time) (ok bool) {
	w.synced, w.checked, w.tableErr = now, now, nil
	var addresses []netip.Addr
	peers := map[wgtypes.Key]netip.Addr{}
	if w.enabled() {
		for addr, p := range w.paths {
			if w.usable(p) {
				addresses, peers[p.key()] = append(addresses, addr), p.alias()
			}
		}
		w.tableErr = w.table.Apply(addresses, max(protocol.PeersLife-now.Sub(w.confirmed), time.Second))
	}
	if w.tableErr != nil {
		w.trouble(fmt.Errorf("%w, so all traffic goes through the hub", w.tableErr))
	}
	var err error
	if !w.enabled() || w.tableErr != nil {
		peers, w.probed = nil, nil
		err = RemoveTable(w.sink)
	}
	device, deviceErr := netdump.Device(w.Interface)
	if deviceErr == nil {
		deviceErr = w.change(netmap.DiffDirect(peers, device.Peers))
	}
	w.trouble(errors.Join(err, deviceErr))
	return err == nil && deviceErr == nil
}

func (w *worker) change(peers []wgtypes.PeerConfig) error {
	if len(peers) == 0 {
		return nil
	}
	return netdump.ConfigureDevice(w.Interface, wgtypes.Config{Peers: peers})
}

// RemoveTable deletes the table of the direct paths, if there is one.
func RemoveTable(sink progress.Sink) error {
	var table firewall.Swap
	defer table.Close()
	existed, err := table.Remove()
	if existed && err == nil {
		sink.Changed("remove the nftables table " + firewall.SwapTable)
	}
	return err
}

// call starts handshakes with some workers, and ends the attempts at those that have fallen silent. Either takes a
// new peer: WireGuard would wait 5 s to try another endpoint, and go on trying for 90 s. So no session ever moves
// to an endpoint that a worker has only claimed, and that gets nothing but handshakes.
func (w *worker) call(now time.Time, calling, silent []*path) error {
	if len(calling)+len(silent) == 0 {
		return nil
	}
	device, err := netdump.Device(w.Interface)
	if err != nil {
		return err
	}
	have := netmap.PeersByKey(device)
	var changes []wgtypes.PeerConfig
	renew := func(p *path, at netip.AddrPort) {
		old := have[p.key()]
		if old != nil && !netmap.IsDirect(*old) {
			return
		}
		if old != nil && old.Endpoint != nil { // Without one, it may be answering that worker's own call.
			changes = append(changes, wgtypes.PeerConfig{PublicKey: p.key(), Remove: true})
		}
		changes = append(changes, netmap.DirectPeer(p.key(), p.alias(), at))
	}
	for _, p := range calling {
		var handshake time.Time
		if peer := have[p.key()]; peer != nil {
			handshake = peer.LastHandshakeTime
		}
		if at := p.call(now, handshake, w.ifCallable(p.Local), w.ifCallable(p.Seen)); at.IsValid() {
			renew(p, at)
		}
	}
	for _, p := range silent {
		renew(p, netip.AddrPort{})
	}
	return w.change(changes)
}

// ifCallable returns zero for an endpoint that is not another machine's, outside the cluster.
func (w *worker) ifCallable(endpoint netip.AddrPort) (none netip.AddrPort) {
	inCluster := slices.ContainsFunc(w.Cluster, func(r netip.Prefix) bool { return r.Contains(endpoint.Addr()) })
	if !protocol.Callable(endpoint) || inCluster {
		return none
	}
	if routes, err := netlink.RouteGet(endpoint.Addr().AsSlice()); err != nil || routes[0].Type != unix.RTN_UNICAST {
		return none
	}
	return endpoint
}

// localEndpoint returns the link's port, at the address from which this machine reaches the hub.
func (w *worker) localEndpoint() (none netip.AddrPort) {
	device, _ := netdump.Device(w.Interface) // Without the link there is none.
	for _, peer := range device.Peers {
		if netmap.IsDirect(peer) || peer.Endpoint == nil {
			continue
		}
		if routes, err := netlink.RouteGet(peer.Endpoint.IP); err == nil {
			addr, _ := netip.AddrFromSlice(routes[0].Src)
			return netip.AddrPortFrom(addr.Unmap(), uint16(device.ListenPort))
		}
	}
	return none
}
