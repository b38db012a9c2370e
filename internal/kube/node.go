package kube

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

const (
	// uninitializedTaint stays on a Node, and keeps pods off it, until k3s's cloud controller has seen it.
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	// autoscalerTaint is put on a Node before cluster-autoscaler ends its instance.
	autoscalerTaint = "ToBeDeletedByClusterAutoscaler"
	ephemeralMark   = "wgjoin/ephemeral"
	// scalingKey, as an annotation, keeps cluster-autoscaler from looking for a Node's instance.
	scalingKey = "k8s.io/cluster-autoscaler-enabled"
	// externalIPKey is the annotation, or else the label, from which the cloud controller takes the ExternalIP.
	externalIPKey = "k3s.io/external-ip"
)

// Node is the part of a Node object that wgjoin judges.
type Node struct {
	Name, UID, ProviderID, BootID string
	Created                       time.Time
	Addresses                     []netip.Addr // of type InternalIP
	// ExternalIP is what k3s has last announced as that, or "".
	ExternalIP string
	Ready      bool
	// Reason is the kubelet's word on the Ready condition.
	Reason        string
	Uninitialized bool
	Unschedulable bool
	// Drained says that Drain cordoned it.
	Drained bool
	// Ephemeral says that the hub has marked it as one that it reaps.
	Ephemeral bool
	// ScaledDown says that cluster-autoscaler has marked it for deletion.
	ScaledDown bool
	// ScalingDecided says that somebody has told it whether the Node is in a group.
	ScalingDecided bool
	// EtcdMember says that it is a server's, which k3s has not taken out of etcd.
	EtcdMember bool
	Version    string // the kubelet's
	PodRanges  []netip.Prefix
	// Flannel is the address to which other nodes send its pods' traffic, if it has announced one.
	Flannel netip.Addr
}

// ReportedByAnother reports whether its kubelet is known to have last run in a boot other than this one.
func (n *Node) ReportedByAnother(bootID string) bool {
	return bootID != "" && n.BootID != "" && n.BootID != bootID
}

// DropExternalIP has k3s's cloud controller remove a Node's ExternalIP. k3s sets that, and never clears it.
func (c *Client) DropExternalIP(ctx context.Context, node *Node) error {
	const patch = `{"metadata": {"uid": %q, "annotations": {%q: null}, "labels": {%[2]q: null}}}`
	return c.patch(ctx, node, fmt.Sprintf(patch, node.UID, externalIPKey))
}

// MarkEphemeral notes on a Node whether the hub reaps it, so that a restore of an older backup does not lose that.
func (c *Client) MarkEphemeral(ctx context.Context, node *Node, ephemeral bool) error {
	return c.annotate(ctx, node, ephemeralMark, strconv.FormatBool(ephemeral))
}

// MarkUnscaled tells cluster-autoscaler that a Node is in none of its groups.
func (c *Client) MarkUnscaled(ctx context.Context, node *Node) error {
	return c.annotate(ctx, node, scalingKey, "false")
}

func (c *Client) annotate(ctx context.Context, node *Node, key, value string) error {
	const patch = `{"metadata": {"uid": %q, "annotations": {%q: %q}}}`
	return ignore(c.patch(ctx, node, fmt.Sprintf(patch, node.UID, key, value)), http.StatusNotFound)
}

// NodesPath is the collection of Nodes.
const NodesPath = "/api/v1/nodes"

// NodePath returns the path of one Node.
func NodePath(name string) string { return NodesPath + "/" + name }

// Node reads a Node. It returns nil if there is none of that name.
func (c *Client) Node(ctx context.Context, name string) (*Node, error) {
	var object corev1.Node
	if err := read(ctx, c.request(http.MethodGet).Resource("nodes").Name(name), &object); err != nil {
		return nil, ignore(err, http.StatusNotFound)
	}
	return Summarise(&object), nil
}

// Nodes lists every Node.
func (c *Client) Nodes(ctx context.Context) (nodes []*Node, err error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		var page corev1.NodeList
		request := c.request(http.MethodGet).Resource("nodes").VersionedParams(&options, metav1.ParameterCodec)
		return &page, read(ctx, request, &page)
	})
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		nodes = append(nodes, Summarise(object.(*corev1.Node)))
		return nil
	})
	return nodes, err
}

// Summarise takes from a Node object what wgjoin judges.
func Summarise(o *corev1.Node) *Node {
	tainted := func(key string) bool {
		return slices.ContainsFunc(o.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
	}
	node := &Node{
		Name: o.Name, UID: string(o.UID), ProviderID: o.Spec.ProviderID,
		Created: o.CreationTimestamp.UTC(), ExternalIP: cmp.Or(o.Annotations[externalIPKey], o.Labels[externalIPKey]),
		BootID: o.Status.NodeInfo.BootID, Version: o.Status.NodeInfo.KubeletVersion,
		Unschedulable: o.Spec.Unschedulable, Drained: o.Annotations[cordonMark] != "",
		Ephemeral: o.Annotations[ephemeralMark] == "true", ScalingDecided: o.Annotations[scalingKey] != "",
		Uninitialized: tainted(uninitializedTaint), ScaledDown: tainted(autoscalerTaint),
		EtcdMember: o.Labels[etcdRoleKey] != "" && o.Annotations[removedMemberKey] == "",
	}
	node.Flannel, _ = netip.ParseAddr(o.Annotations["flannel.alpha.coreos.com/public-ip"])
	for _, text := range o.Spec.PodCIDRs {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			node.PodRanges = append(node.PodRanges, prefix)
		}
	}
	for _, condition := range o.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			node.Ready, node.Reason = condition.Status == corev1.ConditionTrue, condition.Message
		}
	}
	for _, address := range o.Status.Addresses {
		if addr, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			node.Addresses = append(node.Addresses, addr)
		}
	}
	return node
}
