package cluster

import (
	"context"
	"reflect"

	"github.com/wgjoin/wgjoin/internal/kube"
)

// informer follows the Nodes through one client.
type informer struct {
	client *kube.Client
	nodes  *kube.NodeCache
	stop   context.CancelFunc
}

// startInformer returns at once, and calls changed from another goroutine.
func startInformer(client *kube.Client, changed func()) (*informer, error) {
	ctx, stop := context.WithCancel(context.Background())
	i := &informer{client: client, stop: stop}
	started := make(chan struct{})
	defer close(started)

	last := lastSeen{}
	var err error
	i.nodes, err = client.Nodes().Watch(ctx, func(name string) {
		<-started
		if last.update(name, i.nodes.Node(name)) {
			changed()
		}
	})
	if err != nil {
		stop()
		return nil, err
	}
	return i, nil
}

// lastSeen has each Node as it was at its last event. Most events are a kubelet's routine report, which changes nothing
// that wgjoin judges, and in a large cluster they would keep every controller awake.
type lastSeen map[string]*kube.Node

// update takes nil for a Node that is gone, and reports whether the event is news.
func (l lastSeen) update(name string, node *kube.Node) bool {
	news := !reflect.DeepEqual(l[name], node)
	if node == nil {
		delete(l, name)
	} else {
		l[name] = node
	}
	return news
}
