package standin

import (
	"encoding/json"
	"net/http"
	"net/url"
	"time"
)

// event is a line of a watch.
type event struct {
	Type   string          `json:"type"`
	Object json.RawMessage `json:"object"`
}

// newEvent encodes the object at once, so that later changes do not show in the event.
func newEvent(kind string, object Patch) event {
	return event{Type: kind, Object: must(json.Marshal(object))}
}

// recordChange gives a Node its next version, and tells the watchers. The caller holds mu.
func (m *memoryAPI) recordChange(kind, collection string, object Patch) {
	if collection != Nodes {
		return
	}
	m.version++
	merge(object, Patch{"kind": "Node", "apiVersion": "v1", "metadata": Patch{"resourceVersion": m.resourceVersion()}})

	for watcher := range m.watchers {
		select {
		case watcher <- newEvent(kind, object):
		default: // As the API server does, end a watch that does not keep up.
			delete(m.watchers, watcher)
			close(watcher)
		}
	}
}

// subscribe returns the events with which a watch begins, and a channel for the later ones. Past events are not kept,
// so ok is false for a watch from any version but the latest.
func (m *memoryAPI) subscribe(query url.Values) (initial []event, later chan event, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if query.Get("sendInitialEvents") == "true" {
		initial = m.initialEvents()
	} else if query.Get("resourceVersion") != m.resourceVersion() {
		return nil, nil, false
	}
	later = make(chan event, 4096)
	m.watchers[later] = true
	return initial, later, true
}

func (m *memoryAPI) unsubscribe(watcher chan event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.watchers, watcher)
}

// initialEvents returns an event for each Node, and then the bookmark that ends them. The caller holds mu.
func (m *memoryAPI) initialEvents() []event {
	var events []event
	for _, node := range m.objects[Nodes] {
		events = append(events, newEvent("ADDED", node))
	}
	bookmark := Patch{
		"kind":       "Node",
		"apiVersion": "v1",
		"metadata": Patch{
			"resourceVersion": m.resourceVersion(),
			"annotations":     Patch{"k8s.io/initial-events-end": "true"},
		},
	}
	return append(events, newEvent("BOOKMARK", bookmark))
}

func (m *memoryAPI) serveWatch(w http.ResponseWriter, r *http.Request) {
	initial, later, ok := m.subscribe(r.URL.Query())
	if !ok {
		refuse(w, http.StatusGone, "too old resource version")
		return
	}
	defer m.unsubscribe(later)

	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	for _, e := range initial {
		_ = encoder.Encode(e) // If the client has left, the flush below fails too.
	}

	// Otherwise Nodes expire only as requests come, and a watcher makes none.
	expiryTicks := time.Tick(100 * time.Millisecond)
	for {
		if err := http.NewResponseController(w).Flush(); err != nil {
			return
		}
		select {
		case e, open := <-later:
			if !open {
				return
			}
			if err := encoder.Encode(e); err != nil {
				return
			}
		case <-expiryTicks:
			m.mu.Lock()
			m.expireNodes()
			m.mu.Unlock()
		case <-r.Context().Done():
			return
		}
	}
}
