package store

import (
	"encoding/json"
	"iter"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
)

// windowTable keeps the restore window in the cluster, as one object.
type windowTable struct{}

func (windowTable) Name() string { return "gap" }

func (windowTable) Optional() bool { return false }

func (windowTable) Clear(r *registry.Records) { r.RestoreWindow = registry.RestoreWindow{} }

func (windowTable) Decode(_ string, data []byte) (registry.Row, error) {
	var window registry.RestoreWindow
	if err := json.Unmarshal(data, &window); err != nil {
		return nil, err
	}
	return windowRow{window: window}, nil
}

func (windowTable) Changes(before, after registry.Records) iter.Seq2[registry.Row, registry.Row] {
	return func(yield func(was, is registry.Row) bool) {
		if before.RestoreWindow != after.RestoreWindow {
			yield(windowRow{window: before.RestoreWindow}, windowRow{window: after.RestoreWindow})
		}
	}
}

type windowRow struct {
	window registry.RestoreWindow
}

func (windowRow) Key() string { return "gap" }

func (g windowRow) Encode() ([]byte, error) { return json.Marshal(g.window) }

func (windowRow) Holder() registry.Holder { return nil }

func (g windowRow) PutInto(r *registry.Records) { r.RestoreWindow = g.window }

func (windowRow) DeleteFrom(r *registry.Records) { r.RestoreWindow = registry.RestoreWindow{} }
