package k3s

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// CheckRanges fails if a range of the cluster overlaps a network of this machine other than the tunnel.
func CheckRanges(pods, services []netip.Prefix, tunnel string) error {
	networks, err := netdump.Networks(tunnel)
	for i, prefix := range slices.Concat(pods, services) {
		kind := "pod"
		if i >= len(pods) {
			kind = "service"
		}
		if local, found := netdump.Clash(prefix, networks); found {
			return fault.Refusal(fault.Overlap,
				fmt.Sprintf("the cluster's %s range %s overlaps the local network %s", kind, prefix, local),
				"put this machine in another network; a cluster's ranges cannot be changed")
		}
	}
	return err
}
