package standin

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
)

// memory is a Kubernetes API without etcd: objects by path, and the Node authorizer's main rule.
type memory struct {
	mu      sync.Mutex
	objects map[string]Patch
}

func (m *memory) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body Patch
	_ = json.NewDecoder(r.Body).Decode(&body) // Reads have none.
	key := strings.TrimSuffix(r.URL.Path, "/status")
	if r.Method == http.MethodPost {
		name, _ := child(body, "metadata")["name"].(string)
		key = path.Join(key, name)
	}
	ownNode := "/api/v1/nodes/" + strings.TrimPrefix(r.Header.Get(userHeader), "system:node:")
	if r.Header.Get(groupHeader) != "system:masters" && (key != ownNode || r.Method == http.MethodDelete) {
		refuse(w, http.StatusForbidden, "forbidden")
		return
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	object, exists := m.objects[key]
	status := http.StatusOK
	switch {
	case key == "/readyz":
	case r.Method == http.MethodGet && slices.Contains([]string{"nodes", "secrets", "pods", "events"}, path.Base(key)):
		object = m.list(key)
	case r.Method == http.MethodPost && exists:
		refuse(w, http.StatusConflict, "already exists")
		return
	case r.Method == http.MethodPost:
		object, status = body, http.StatusCreated
		child(object, "metadata")["uid"] = rand.Text()
		m.objects[key] = object
	case !exists:
		refuse(w, http.StatusNotFound, "not found")
		return
	case r.Method == http.MethodDelete:
		if uid := child(body, "preconditions")["uid"]; uid != nil && uid != child(object, "metadata")["uid"] {
			refuse(w, http.StatusConflict, "precondition failed")
			return
		}
		delete(m.objects, key)
	case r.Method == http.MethodPatch:
		if old, patched := child(object, "spec")["providerID"], child(body, "spec")["providerID"]; old != nil && patched != nil && old != patched {
			refuse(w, http.StatusUnprocessableEntity, "node updates may not change providerID")
			return
		}
		merge(object, body)
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(object)
}

func (m *memory) list(collection string) Patch {
	items := []Patch{}
	for _, key := range slices.Sorted(maps.Keys(m.objects)) {
		if path.Dir(key) == collection {
			items = append(items, m.objects[key])
		}
	}
	return Patch{"items": items}
}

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
