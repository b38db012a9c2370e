package kube

import (
	"context"
	"net/http"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

const (
	// uninitializedTaint stays on a Node, and keeps pods off it, until k3s's cloud controller has seen it.
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	// autoscalerTaint is put on a Node before cluster-autoscaler ends its instance.
	autoscalerTaint = "ToBeDeletedByClusterAutoscaler"
)

// Node is the part of a Node object that wgjoin judges.
type Node struct {
	Name, UID, ProviderID, BootID string
	Addresses                     []netip.Addr // of type InternalIP
	Ready                         bool
	// Reason is the kubelet's word on the Ready condition.
	Reason        string
	Uninitialized bool
	Unschedulable bool
	// Drained says that Drain cordoned it.
	Drained bool
	// ScaledDown says that cluster-autoscaler has marked it for deletion.
	ScaledDown bool
	Version    string // the kubelet's
	PodRanges  []netip.Prefix
	// Flannel is the address to which other nodes send its pods' traffic, if it has announced one.
	Flannel netip.Addr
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
		BootID: o.Status.NodeInfo.BootID, Version: o.Status.NodeInfo.KubeletVersion,
		Unschedulable: o.Spec.Unschedulable, Drained: o.Annotations[cordonMark] != "",
		Uninitialized: tainted(uninitializedTaint), ScaledDown: tainted(autoscalerTaint),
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

// NodeCache holds every Node. It lists them once, and then follows their changes.
type NodeCache struct {
	store    cache.Store
	informer cache.Controller
}

// cachedNode is what is kept of a Node: a whole one takes tens of kilobytes.
type cachedNode struct {
	metav1.ObjectMeta
	node *Node
}

type nodeGetter struct{ client *Client }

func (g nodeGetter) Get() *rest.Request { return g.client.request(http.MethodGet) }

// WatchNodes keeps a cache until ctx ends, and calls changed with the name of each Node that comes, changes or goes.
func (c *Client) WatchNodes(ctx context.Context, changed func(name string)) *NodeCache {
	notify := func(object any) {
		if name, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object); err == nil {
			changed(name)
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(nodeGetter{c}, "nodes", "", fields.Everything()),
		ObjectType:    &corev1.Node{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, object any) { notify(object) },
		},
		Transform: func(object any) (any, error) {
			if node, whole := object.(*corev1.Node); whole {
				meta := metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion}
				return &cachedNode{meta, Summarise(node)}, nil
			}
			return object, nil
		},
	})
	go informer.RunWithContext(quiet(ctx))
	return &NodeCache{store, informer}
}

// Synced reports whether the first list has arrived. Until then, a Node that is missing may well exist.
func (c *NodeCache) Synced() bool { return c != nil && c.informer.HasSynced() }

// Node returns nil if there is none of that name.
func (c *NodeCache) Node(name string) *Node {
	object, _, _ := c.store.GetByKey(name) // A store in memory never fails.
	if cached, found := object.(*cachedNode); found {
		return cached.node
	}
	return nil
}
