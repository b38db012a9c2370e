package standin

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"
)

// memoryAPI is a Kubernetes API without etcd. It has the Node authorizer's main rules. In the controller manager's
// place, it gives each Node a pod range, and notices a Node whose heartbeats have stopped.
type memoryAPI struct {
	// grace is how long a Node stays Ready without a heartbeat.
	grace time.Duration

	// mu guards the fields below, and the objects themselves.
	mu sync.Mutex
	// objects are keyed by the path of their collection, and then by name.
	objects map[string]map[string]Patch
	// heartbeats holds the time of each Node's last heartbeat.
	heartbeats map[string]time.Time
	// podRanges counts the pod ranges that have been given out.
	podRanges int
	// version counts the changes to Nodes, which are all that can be watched.
	version  int
	watchers map[chan event]bool
}

func newMemoryAPI(grace time.Duration) *memoryAPI {
	return &memoryAPI{
		grace:      grace,
		objects:    map[string]map[string]Patch{},
		heartbeats: map[string]time.Time{},
		version:    1,
		watchers:   map[chan event]bool{},
	}
}

func (m *memoryAPI) insert(collection, name string, object Patch) {
	merge(object, Patch{"metadata": Patch{"uid": rand.Text(), "creationTimestamp": timestamp()}})
	if collection == Nodes && child(object, "spec")["podCIDR"] == nil {
		podRange := fmt.Sprintf("10.42.%d.0/24", m.podRanges%256)
		m.podRanges++
		merge(object, Patch{"spec": Patch{"podCIDR": podRange, "podCIDRs": []string{podRange}}})
	}

	if m.objects[collection] == nil {
		m.objects[collection] = map[string]Patch{}
	}
	m.objects[collection][name] = object
	m.recordChange("ADDED", collection, object)
}

// list returns a collection in order of name. Unless onNode is "", it returns only the pods on that node.
func (m *memoryAPI) list(collection, onNode string) Patch {
	items := []Patch{}
	for _, name := range slices.Sorted(maps.Keys(m.objects[collection])) {
		object := m.objects[collection][name]
		if onNode == "" || child(object, "spec")["nodeName"] == onNode {
			items = append(items, object)
		}
	}
	return Patch{"metadata": Patch{"resourceVersion": m.resourceVersion()}, "items": items}
}

// expireNodes sets Ready to Unknown on each Node whose last heartbeat is too old.
func (m *memoryAPI) expireNodes() {
	for name, last := range m.heartbeats {
		node := m.objects[Nodes][name]
		if node == nil {
			delete(m.heartbeats, name)
			continue
		}
		if time.Since(last) > m.grace {
			delete(m.heartbeats, name)
			merge(node, Patch{"status": Patch{"conditions": []Condition{{Type: "Ready", Status: "Unknown"}}}})
			m.recordChange("MODIFIED", Nodes, node)
		}
	}
}

func (m *memoryAPI) resourceVersion() string { return strconv.Itoa(m.version) }

func timestamp() string { return time.Now().UTC().Format(time.RFC3339) }
