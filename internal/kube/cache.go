package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
)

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

// Watch keeps a cache until ctx ends, and calls changed with the name of each Node that comes, changes or goes.
func (n Nodes) Watch(ctx context.Context, changed func(name string)) (*NodeCache, error) {
	streams, err := typedcorev1.NewForConfigAndClient(restConfig(n.client.server), httpClient(n.client.transport, 0))
	if err != nil {
		return nil, err
	}
	notify := func(object any) {
		if name, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object); err == nil {
			changed(name)
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(streams.RESTClient(), "nodes", "", fields.Everything()),
		ObjectType:    &corev1.Node{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, object any) { notify(object) },
		},
		Transform: func(object any) (any, error) {
			if node, whole := object.(*corev1.Node); whole {
				meta := metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion}
				return &cachedNode{ObjectMeta: meta, node: Summarise(node)}, nil
			}
			return object, nil
		},
	})
	go informer.RunWithContext(quiet(ctx))
	return &NodeCache{store: store, informer: informer}, nil
}

// Synced reports whether the first list has arrived. Until then, a Node that is missing may well exist.
func (c *NodeCache) Synced() bool { return c != nil && c.informer.HasSynced() }

// Node returns nil if there is no Node of that name.
func (c *NodeCache) Node(name string) *Node {
	object, _, _ := c.store.GetByKey(name) // A store in memory never fails.
	if cached, found := object.(*cachedNode); found {
		return cached.node
	}
	return nil
}

// Nodes returns all Nodes, in no order.
func (c *NodeCache) Nodes() []*Node {
	var nodes []*Node
	for _, object := range c.store.List() {
		nodes = append(nodes, object.(*cachedNode).node)
	}
	return nodes
}
