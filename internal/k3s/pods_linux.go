package k3s

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

const (
	// Overlay is flannel's VXLAN device.
	Overlay  = "flannel.1"
	overlay6 = "flannel-v6.1"
	// Bridge is where flannel's pods are attached.
	Bridge = "cni0"
	// OverlayOverhead is what flannel takes off its interface's MTU.
	OverlayOverhead = 50
)

// ClearPods ends k3s's containers and removes their mounts and the pod network.
// All of those outlive k3s, and hold the pod range of a Node that is gone.
// k3s must be stopped. Containers of Docker or another containerd are left alone.
func ClearPods() error {
	return errors.Join(killContainers(), unmountPods(),
		deleteLinks(Bridge, Overlay, overlay6, "flannel-wg", "flannel-wg-v6", "kube-ipvs0"),
		os.RemoveAll("/var/lib/cni"), os.RemoveAll("/run/flannel"))
}

// OverlayFits is false for a flannel.1 that was made for another tunnel MTU.
func OverlayFits(tunnelMTU int) bool {
	link, _ := netdump.Link(Overlay)
	return link == nil || link.Attrs().MTU == tunnelMTU-OverlayOverhead
}

// FitOverlay deletes a flannel.1 that does not fit, since flannel would reuse it as it is. k3s must be
// stopped: some releases of flannel panic when the link goes, and others make it again without its routes.
func FitOverlay(tunnelMTU int) error {
	if OverlayFits(tunnelMTU) {
		return nil
	}
	return deleteLinks(Overlay, overlay6)
}

// StalePodNetwork reports whether the pods' bridge has an address outside these ranges, which are its Node's.
func StalePodNetwork(ranges []netip.Prefix) bool {
	bridge, _ := netdump.Link(Bridge)
	if bridge == nil || len(ranges) == 0 {
		return false
	}
	addresses, _ := netdump.Addresses(bridge) // After an error, the next call tries again.
	return slices.ContainsFunc(addresses, func(address netlink.Addr) bool {
		addr := netdump.Prefix(address.IPNet).Addr()
		inRange := slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
		return addr.IsGlobalUnicast() && !inRange
	})
}

// unmountPods deletes nothing beneath the mount points, which may be persistent volumes.
func unmountPods() error {
	prefixes := []string{"/run/k3s/", "/var/lib/kubelet/pods/", "/var/lib/kubelet/plugins/", "/run/netns/cni-"}
	mounts, err := mountinfo.GetMounts(func(mount *mountinfo.Info) (skip, stop bool) {
		ours := slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(mount.Mountpoint, p) })
		return !ours, false
	})
	for _, mount := range slices.Backward(mounts) {
		err := unix.Unmount(mount.Mountpoint, unix.MNT_DETACH)
		if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("unmount %s: %w", mount.Mountpoint, err)
		}
	}
	return err
}

func deleteLinks(names ...string) error {
	for _, name := range names {
		link, err := netdump.Link(name)
		if link != nil {
			err = netlink.LinkDel(link)
		}
		if err != nil {
			return fmt.Errorf("delete %s: %w", name, err)
		}
	}
	return nil
}
