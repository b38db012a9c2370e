package k3s

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

const (
	// Overlay is flannel's VXLAN device.
	Overlay = "flannel.1"
	// OverlayOverhead is what flannel takes off its interface's MTU.
	OverlayOverhead = 50
)

// ClearPods ends k3s's containers and removes their mounts and the pod network.
// All of those outlive k3s, and hold the pod range of a Node that is gone.
// k3s must be stopped. Containers of Docker or another containerd are left alone.
func ClearPods() error {
	return errors.Join(killContainers(), unmountPods(),
		deleteLinks("cni0", Overlay, "flannel-v6.1", "kube-ipvs0"),
		os.RemoveAll("/var/lib/cni"), os.RemoveAll("/run/flannel"))
}

// OverlayFits is false for a flannel.1 that was made for another tunnel MTU.
func OverlayFits(tunnelMTU int) bool {
	link, _ := netdump.Link(Overlay)
	return link == nil || link.Attrs().MTU == tunnelMTU-OverlayOverhead
}

// FitOverlay deletes such a one, since flannel would reuse it as it is.
func FitOverlay(tunnelMTU int) error {
	if OverlayFits(tunnelMTU) {
		return nil
	}
	return deleteLinks(Overlay)
}

// StalePodNetwork reports whether the pods' bridge has an address outside these ranges, which are its Node's.
func StalePodNetwork(ranges []netip.Prefix) bool {
	bridge, _ := netdump.Link("cni0")
	if bridge == nil || len(ranges) == 0 {
		return false
	}
	addresses, _ := netdump.Addresses(bridge) // The next look reads them again.
	return slices.ContainsFunc(addresses, func(address netlink.Addr) bool {
		addr := netdump.Prefix(address.IPNet).Addr()
		return addr.IsGlobalUnicast() && !slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
	})
}

var agentCommand = regexp.MustCompile(`^(\S*/)?k3s[ -]agent\b`)

// AgentRuns reports whether a k3s agent runs in this network namespace, whoever started it.
func AgentRuns() bool {
	ours, _ := os.Readlink("/proc/self/ns/net")
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	return slices.ContainsFunc(dirs, func(dir string) bool {
		cmdline, _ := os.ReadFile(dir + "/cmdline") // A process that has just ended reads as empty.
		theirs, _ := os.Readlink(dir + "/ns/net")
		return theirs == ours && agentCommand.Match(bytes.ReplaceAll(cmdline, []byte{0}, []byte{' '}))
	})
}

func killContainers() error {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return err
	}
	var doomed []int
	children := map[int][]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// A process that has just ended reads as empty.
		stat, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "stat"))
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 1 {
			parent, _ := strconv.Atoi(fields[1])
			children[parent] = append(children[parent], pid)
		}
		cmdline, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "cmdline"))
		if isK3sShim(strings.Split(string(cmdline), "\x00")) {
			doomed = append(doomed, pid)
		}
	}
	for i := 0; i < len(doomed); i++ {
		doomed = append(doomed, children[doomed[i]]...)
	}
	for _, pid := range slices.Backward(doomed) {
		if err := unix.Kill(pid, unix.SIGKILL); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("end container process %d: %w", pid, err)
		}
	}
	return nil
}

func isK3sShim(args []string) bool {
	return strings.HasPrefix(filepath.Base(args[0]), "containerd-shim") && slices.Contains(args, "/run/k3s/containerd/containerd.sock")
}

// unmountPods deletes nothing beneath the mount points, which may be persistent volumes.
func unmountPods() error {
	table, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	prefixes := []string{"/run/k3s/", "/var/lib/kubelet/pods/", "/var/lib/kubelet/plugins/", "/run/netns/cni-"}
	for _, line := range slices.Backward(strings.Split(strings.TrimSpace(string(table)), "\n")) {
		point := unescape.Replace(strings.Fields(line)[1])
		if !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(point, prefix) }) {
			continue
		}
		if err := unix.Unmount(point, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("unmount %s: %w", point, err)
		}
	}
	return nil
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
