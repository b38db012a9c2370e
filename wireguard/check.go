package wireguard

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/netmap"
)

// Check fails if the link cannot carry config: its range is in use on this
// machine, or something else runs the link with another key or address.
func (t *Tunnel) Check(config *Config) error {
	have, err := observe(t.Name)
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if have.Index != 0 && !have.Ours {
		if err != nil { // Only root can tell whose key it has.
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
	for i, tunnel := range want.Ranges() {
		local, found := netdump.Clash(tunnel, networks)
		if i >= len(want.Addresses) { // It is from AllowedIPs, in which people list the pod range.
			local, found = netdump.ClashWithCluster(tunnel, networks, want.K3sHasRun)
		}
		if found {
			failure := &fault.Error{
				Kind: fault.Invalid, Code: fault.Overlap,
				What: fmt.Sprintf("the tunnel's range %s overlaps the local network %s", tunnel, local),
				Why:  "traffic for one would go to the other",
				Fix:  "choose another range for the tunnel, on the server too",
			}
			if device, _ := netdump.Device(local.Link); device.Name != "" {
				failure.Fix += fmt.Sprintf("; if %s is this same tunnel, set wg-interface: %[1]s", local.Link)
			} else if i >= len(want.Addresses) {
				failure.Fix = fmt.Sprintf("narrow %s in AllowedIPs, or remove it", tunnel)
			}
			return failure
		}
	}
	return nil
}

func (t *Tunnel) checkForeign(want netmap.NetMap, have netmap.Link) error {
	refusal := &fault.Error{
		Kind: fault.Invalid, Code: fault.ForeignLink,
		What: t.Name + " exists, and wgjoin did not make it",
		Fix: fmt.Sprintf("give the file that %s runs from, or take it down (wg-quick down %[1]s), ", t.Name) +
			"or set another wg-interface",
	}
	switch {
	case have.Device.Name == "":
		refusal.Why = "no WireGuard answers for it"
	case have.Device.PublicKey != want.PublicKey():
		refusal.Why = "it has another private key than wg-config"
	case !slices.ContainsFunc(have.Addresses, func(p netip.Prefix) bool { return p.Addr() == want.Address() }):
		refusal.Why = fmt.Sprintf("it lacks the address %s", want.Address())
	default:
		return nil
	}
	if t.Foreign && !have.Up { // wg-quick brings the link up last, so it is still at work.
		refusal.Kind = fault.Passing
	}
	return refusal
}
