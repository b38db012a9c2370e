package wireguard

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/netmap"
)

// Check fails if the link cannot carry config: its range is in use on this machine, or something else runs the link
// with another key or address.
func (t *Tunnel) Check(config *Config) error {
	have, isWhole, err := observeAsAnyUser(t.Name)
	if err != nil {
		return err
	}
	if have.Index != 0 && !have.Ours {
		if !isWhole { // Only root can tell whose key the link has.
			return nil
		}
		return t.checkForeign(*config, have)
	}

	networks, err := netdump.Networks(t.Name)
	if err != nil {
		return err
	}
	return checkOverlap(*config, networks)
}

func checkOverlap(want netmap.NetMap, networks []netdump.Network) error {
	for _, address := range want.Addresses {
		if local, found := netdump.Clash(address.Masked(), networks); found {
			return overlapFault(address.Masked(), local, chooseAnotherRange)
		}
	}
	// Routes come from AllowedIPs, in which people list the pod range too.
	for _, route := range want.Routes() {
		if local, found := netdump.ClashWithCluster(route.To, networks, want.K3sHasRun); found {
			return overlapFault(route.To, local, fmt.Sprintf("narrow %s in AllowedIPs, or remove it", route.To))
		}
	}
	return nil
}

const chooseAnotherRange = "choose another range for the tunnel, on the server too"

// overlapFault gives another remedy than fix if the local network is on a WireGuard link, which may be the same tunnel.
func overlapFault(tunnel netip.Prefix, local netdump.Network, fix string) error {
	if _, err := netdump.Device(local.Link); err == nil {
		fix = fmt.Sprintf("%s; if %s is this same tunnel, set wg-interface: %[2]s", chooseAnotherRange, local.Link)
	}
	return &fault.Error{
		Kind: fault.Invalid,
		Code: fault.Overlap,
		What: fmt.Sprintf("the tunnel's range %s overlaps the local network %s", tunnel, local),
		Why:  "traffic for one would go to the other",
		Fix:  fix,
	}
}

// checkForeign fails unless a link that something else has made can be used as it is.
func (t *Tunnel) checkForeign(want netmap.NetMap, have netmap.Link) error {
	var why string
	switch {
	case !isServed(have):
		why = "no WireGuard answers for it"
	case have.Device.PublicKey != want.PublicKey():
		why = "it has another private key than wg-config"
	case !slices.ContainsFunc(have.Addresses, func(p netip.Prefix) bool { return p.Addr() == want.Address() }):
		why = fmt.Sprintf("it lacks the address %s", want.Address())
	default:
		return nil
	}

	kind := fault.Invalid
	if t.Foreign && !have.Up { // wg-quick brings the link up last, so wg-quick is still at work.
		kind = fault.Passing
	}
	return &fault.Error{
		Kind: kind,
		Code: fault.ForeignLink,
		What: t.Name + " exists, and wgjoin did not make it",
		Why:  why,
		Fix: fmt.Sprintf("give the file that %s runs from, or take it down (wg-quick down %[1]s), "+
			"or set another wg-interface", t.Name),
	}
}
