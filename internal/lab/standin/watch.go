package standin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// event is a line of a watch.
type event struct {
	Type   string          `json:"type"`
	Object json.RawMessage `json:"object"`
}

// changed gives a Node its next version, and tells the watchers. The caller holds mu.
func (m *memory) changed(change, collection string, object Patch) {
	if collection != nodes {
		return
	}
	m.version++
	merge(object, Patch{
		"kind": "Node", "apiVersion": "v1", "metadata": Patch{"resourceVersion": fmt.Sprint(m.version)},
	})
	for watcher := range m.watchers {
		select {
		case watcher <- event{change, must(json.Marshal(object))}:
		default: // As the API server does, end a watch that does not keep up.
			delete(m.watchers, watcher)
			close(watcher)
		}
	}
}

// subscribe returns the events so far and those to come, or nil if the watch would have missed some: none are kept.
func (m *memory) subscribe(query url.Values) (first []event, later chan event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if query.Get("sendInitialEvents") == "true" {
		for _, node := range m.objects[nodes] {
			first = append(first, event{"ADDED", must(json.Marshal(node))})
		}
		bookmark := Patch{"kind": "Node", "apiVersion": "v1", "metadata": Patch{
			"resourceVersion": fmt.Sprint(m.version), "annotations": Patch{"k8s.io/initial-events-end": "true"},
		}}
		first = append(first, event{"BOOKMARK", must(json.Marshal(bookmark))})
	} else if query.Get("resourceVersion") != fmt.Sprint(m.version) {
		return nil, nil
	}
	later = make(chan event, 4096)
	m.watchers[later] = true
	return first, later
}

func (m *memory) watchNodes(w http.ResponseWriter, r *http.Request) {
	first, later := m.subscribe(r.URL.Query())
	if later == nil {
		refuse(w, http.StatusGone, "too old resource version")
		return
	}
	defer m.locked(func() { delete(m.watchers, later) })
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	for _, e := range first {
		_ = encoder.Encode(e)
	}
	for ticks := time.Tick(100 * time.Millisecond); http.NewResponseController(w).Flush() == nil; {
		select {
		case e, open := <-later:
			if !open || encoder.Encode(e) != nil {
				return
			}
		case <-ticks:
			m.locked(m.expireNodes)
		case <-r.Context().Done():
			return
		}
	}
}

func (m *memory) locked(work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	work()
}
