package lab

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

// PodImage is the one image that pods can run: a static busybox.
const PodImage = "lab.invalid/busybox:1"

// RunPods gives the container, from its next boot on, what its k3s needs to run pods: PodImage, flannel and CNI.
// On a server, that also turns the scheduler and the controllers on.
func (c *Container) RunPods() {
	image, err := os.ReadFile(Part(c.t, "image/busybox.tar"))
	require.NoError(c.t, err)
	c.Bake("/var/lib/rancher/k3s/agent/images/busybox.tar", string(image), 0o644)
	c.pods = true
}

func podMounts(t T) []string {
	return []string{
		"--bind-ro=" + Part(t, "flannel") + ":" + standin.FlannelDir,
		"--bind-ro=" + Part(t, "pods/usr/lib/cni") + ":" + standin.CNIDir,
	}
}

// Pod is a pod, in the fields that the lab looks at.
type Pod struct {
	Metadata struct {
		Name     string
		Deleting time.Time `json:"deletionTimestamp"`
	}
	Spec   struct{ NodeName string }
	Status struct {
		Phase      string
		PodIP      netip.Addr
		PodIPs     []struct{ IP netip.Addr }
		Conditions []standin.Condition
	}
}

// Ready reports whether the pod is Ready, and not on its way out.
func (p Pod) Ready() bool {
	return p.Metadata.Deleting.IsZero() && slices.ContainsFunc(p.Status.Conditions, func(c standin.Condition) bool {
		return c.Type == "Ready" && c.Status == "True"
	})
}

// Pods returns the pods of the default namespace that have this value in their label "app".
func (c *Cluster) Pods(app string) []Pod {
	c.t.Helper()
	var list struct{ Items []Pod }
	c.Get("/api/v1/namespaces/default/pods?labelSelector=app%3D"+app, &list)
	return list.Items
}

// Get decodes what the API has at path into reply, for fields that standin.Object lacks.
func (c *Cluster) Get(path string, reply any) {
	c.t.Helper()
	response, err := (&http.Client{Transport: c.API.Transport, Timeout: waitTimeout}).Get(c.API.Base + path)
	require.NoError(c.t, err)
	defer response.Body.Close()
	require.Equal(c.t, http.StatusOK, response.StatusCode, path)
	require.NoError(c.t, json.NewDecoder(response.Body).Decode(reply))
}

// DialFromPod opens a TCP connection from inside the network namespace of one of the host's pods.
func (h *Host) DialFromPod(ctx context.Context, pod Pod, to netip.AddrPort) (conn *net.TCPConn, err error) {
	err = h.try(func() error {
		if err := enterPod(pod.Status.PodIP); err != nil {
			return err
		}
		conn, err = new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, to)
		return err
	})
	return conn, err
}

// UDPFromPod is DialFromPod for UDP.
func (h *Host) UDPFromPod(pod Pod, to netip.AddrPort) (conn *net.UDPConn) {
	h.Do(func() (err error) {
		err = enterPod(pod.Status.PodIP)
		if err == nil {
			conn, err = net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
		}
		return err
	})
	return conn
}

// enterPod moves the calling thread, which is inside a host, to the network namespace that has this address.
func enterPod(address netip.Addr) error {
	paths, err := filepath.Glob("/run/netns/cni-*")
	if err != nil {
		return err
	}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil { // Its pod has just ended.
			continue
		}
		if errors.Join(unix.Setns(int(file.Fd()), unix.CLONE_NEWNET), file.Close()) != nil {
			continue
		}
		own, _ := netlink.AddrList(nil, netlink.FAMILY_V4)
		if slices.ContainsFunc(own, func(a netlink.Addr) bool { return a.IP.Equal(address.AsSlice()) }) {
			return nil
		}
	}
	return errors.New("no pod of this host has the address " + address.String())
}
