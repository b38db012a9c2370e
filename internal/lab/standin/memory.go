package standin

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// Where the API is in memory, these labels on a pod decide what becomes of its eviction.
const (
	// BudgetLabel stands for a disruption budget that allows none.
	BudgetLabel = "lab/budget"
	// WebhookLabel stands for an admission webhook that fails.
	WebhookLabel = "lab/webhook"
	// LingerLabel leaves the pod as it is once its containers have ended, and its kubelet has yet to delete it.
	LingerLabel = "lab/linger"
)

// Pods is where the in-memory API keeps them all.
const Pods = "/api/v1/namespaces/default/pods"

// applyPatch is the media type of a server-side apply. Here it creates an object, or merges into one that exists.
const applyPatch = "application/apply-patch+yaml"

// memory is a Kubernetes API without etcd, with the Node authorizer's main rules and the controller manager's care of
// Nodes.
type memory struct {
	mu sync.Mutex
	// objects are by collection and name.
	objects    map[string]map[string]Patch
	heartbeats map[string]time.Time
	grace      time.Duration
	podRanges  int
	// version counts the changes to Nodes, which are all that can be watched.
	version  int
	watchers map[chan event]bool
}

func newMemory(grace time.Duration) *memory {
	return &memory{
		objects:    map[string]map[string]Patch{},
		heartbeats: map[string]time.Time{},
		grace:      grace,
		version:    1,
		watchers:   map[chan event]bool{},
	}
}

func (m *memory) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == nodes && r.URL.Query().Has("watch") && r.Header.Get(groupHeader) == "system:masters" {
		m.watchNodes(w, r)
		return
	}
	var body Patch
	_ = json.NewDecoder(r.Body).Decode(&body) // Reads have none.
	key, evicts := strings.CutSuffix(strings.TrimSuffix(r.URL.Path, "/status"), "/eviction")
	if r.Method == http.MethodPost && !evicts {
		name, _ := child(body, "metadata")["name"].(string)
		key = path.Join(key, name)
	}
	collection, name := path.Dir(key), path.Base(key)
	onNode := strings.TrimPrefix(r.URL.Query().Get("fieldSelector"), "spec.nodeName=")

	m.mu.Lock()
	defer m.mu.Unlock()
	m.expireNodes()
	object, exists := m.objects[collection][name]
	caller := strings.TrimPrefix(r.Header.Get(userHeader), "system:node:")
	own := collection == nodes && name == caller && r.Method != http.MethodDelete ||
		onNode == caller || child(object, "spec")["nodeName"] == caller
	status, labels := http.StatusOK, child(child(object, "metadata"), "labels")
	switch {
	case r.Header.Get(groupHeader) != "system:masters" && !own:
		status = http.StatusForbidden
	case key == "/readyz":
	case key == "/api/v1/pods":
		object = m.list(Pods, onNode)
	case r.Method == http.MethodGet && slices.Contains([]string{"nodes", "secrets", "pods", "events"}, name):
		object = m.list(key, "")
	case r.Method == http.MethodPost && !evicts:
		status = http.StatusConflict
		if !exists {
			object, status = m.create(collection, name, body), http.StatusCreated
		}
	case !exists && r.Header.Get("Content-Type") == applyPatch:
		object, status = m.create(collection, name, body), http.StatusCreated
	case !exists:
		status = http.StatusNotFound
	case evicts && labels[BudgetLabel] != nil:
		refuse(w, http.StatusTooManyRequests, "Cannot evict pod as it would violate the pod's disruption budget.",
			"DisruptionBudget")
		return
	case evicts && labels[WebhookLabel] != nil:
		refuse(w, http.StatusInternalServerError, "Internal error occurred: failed calling webhook")
		return
	case evicts && labels[LingerLabel] != nil:
		merge(object, Patch{
			"metadata": Patch{"deletionTimestamp": timestamp(), "deletionGracePeriodSeconds": 30},
			"status":   Patch{"phase": "Succeeded"},
		})
	case evicts || r.Method == http.MethodDelete:
		if uid := child(body, "preconditions")["uid"]; uid != nil && uid != child(object, "metadata")["uid"] {
			status = http.StatusConflict
		} else {
			delete(m.objects[collection], name)
			m.changed("DELETED", collection, object)
		}
	case r.Method == http.MethodPatch &&
		(isOutdated(body, object, "uid") || isOutdated(body, object, "resourceVersion")):
		status = http.StatusConflict
	case r.Method == http.MethodPatch:
		old, patched := child(object, "spec")["providerID"], child(body, "spec")["providerID"]
		if old != nil && patched != nil && old != patched {
			status = http.StatusUnprocessableEntity
			break
		}
		merge(object, body)
		if collection == nodes && name == caller {
			m.heartbeats[name] = time.Now()
		}
		m.changed("MODIFIED", collection, object)
	}
	if status >= http.StatusBadRequest {
		refuse(w, status, strings.ToLower(http.StatusText(status)))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(object)
}

// isOutdated reports whether a patch is for an object that has another value in this field of its metadata.
func isOutdated(patch, object Patch, field string) bool {
	value := child(patch, "metadata")[field]
	return value != nil && value != child(object, "metadata")[field]
}

func (m *memory) create(collection, name string, object Patch) Patch {
	merge(object, Patch{"metadata": Patch{"uid": rand.Text(), "creationTimestamp": timestamp()}})
	if collection == nodes && child(object, "spec")["podCIDR"] == nil {
		pods := fmt.Sprintf("10.42.%d.0/24", m.podRanges%256)
		m.podRanges++
		merge(object, Patch{"spec": Patch{"podCIDR": pods, "podCIDRs": []string{pods}}})
	}
	if m.objects[collection] == nil {
		m.objects[collection] = map[string]Patch{}
	}
	m.objects[collection][name] = object
	m.changed("ADDED", collection, object)
	return object
}

func (m *memory) expireNodes() {
	for name, last := range m.heartbeats {
		if node := m.objects[nodes][name]; node == nil || time.Since(last) > m.grace {
			delete(m.heartbeats, name)
			if node != nil {
				merge(node, Patch{"status": Patch{"conditions": []Condition{{Type: "Ready", Status: "Unknown"}}}})
				m.changed("MODIFIED", nodes, node)
			}
		}
	}
}

func (m *memory) list(collection, onNode string) Patch {
	items := []Patch{}
	for _, name := range slices.Sorted(maps.Keys(m.objects[collection])) {
		if object := m.objects[collection][name]; onNode == "" || child(object, "spec")["nodeName"] == onNode {
			items = append(items, object)
		}
	}
	return Patch{"metadata": Patch{"resourceVersion": fmt.Sprint(m.version)}, "items": items}
}

func timestamp() string { return time.Now().UTC().Format(time.RFC3339) }

func child(object Patch, key string) Patch {
	value, _ := object[key].(Patch)
	return value
}

func merge(object, patch Patch) {
	for key, value := range patch {
		switch {
		case value == nil:
			delete(object, key)
		case child(patch, key) != nil && child(object, key) != nil:
			merge(child(object, key), child(patch, key))
		default:
			object[key] = value
		}
	}
}
