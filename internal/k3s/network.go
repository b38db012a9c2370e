package k3s

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/kube"
)

const (
	// HostGateway is the backend of flannel that wraps nothing.
	HostGateway = "host-gw"
	// DualStackMTU is the least that the tunnel needs for pods with IPv6.
	DualStackMTU = 1350
	// WhyDualStackMTU says so to an operator.
	WhyDualStackMTU = "pods with IPv6 need 1350: VXLAN over IPv6 takes 70 bytes, and IPv6 needs 1280"
)

// BackendUses reports whether a backend of flannel's listens on a UDP port for a WireGuard of its own.
func BackendUses(backend string, port int) bool {
	return strings.HasPrefix(backend, "wireguard") && (port == 51820 || port == 51821)
}

// DefaultNetwork is that of a server with no flags.
func DefaultNetwork() kube.PodNetwork {
	return kube.PodNetwork{
		Pods:     []netip.Prefix{netip.MustParsePrefix("10.42.0.0/16")},
		Services: []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")},
	}
}

// NetworkOf returns the ranges that these flags give a server. It leaves out what is no range.
func NetworkOf(flags []Flag) kube.PodNetwork {
	rangesOf := func(name FlagName, otherwise []netip.Prefix) (ranges []netip.Prefix) {
		for _, flag := range flags {
			for text := range strings.SplitSeq(flag.Value, ",") {
				if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); flag.Name == name && err == nil {
					ranges = append(ranges, prefix)
				}
			}
		}
		if ranges == nil {
			return otherwise
		}
		return ranges
	}
	usual := DefaultNetwork()
	return kube.PodNetwork{
		Pods: rangesOf(FlagClusterCIDR, usual.Pods), Services: rangesOf(FlagServiceCIDR, usual.Services),
	}
}

// CheckRanges fails if a range of the cluster overlaps a network of this machine other than the tunnel.
func CheckRanges(cluster kube.PodNetwork, tunnel string, k3sHasRun bool) error {
	networks, err := netdump.Networks(tunnel)
	for i, prefix := range slices.Concat(cluster.Pods, cluster.Services) {
		kind := "pod"
		if i >= len(cluster.Pods) {
			kind = "service"
		}
		if local, found := netdump.ClashWithCluster(prefix, networks, k3sHasRun); found {
			return fault.Refusal(fault.Overlap,
				fmt.Sprintf("the cluster's %s range %s overlaps the local network %s", kind, prefix, local),
				"put this machine in another network; a cluster's ranges cannot be changed")
		}
	}
	return err
}
