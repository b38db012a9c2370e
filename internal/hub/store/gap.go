package store

import (
	"encoding/json"
	"iter"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
)

// gapTable keeps the restore window in the cluster, as one object.
type gapTable struct{}

func (gapTable) Name() string { return "gap" }

func (gapTable) Optional() bool { return false }

func (gapTable) Clear(r *registry.Records) { r.Gap = registry.Gap{} }

func (gapTable) Decode(_ string, data []byte) (registry.Row, error) {
	var window registry.Gap
	if err := json.Unmarshal(data, &window); err != nil {
		return nil, err
	}
	return gapRow{window: window}, nil
}

func (gapTable) Changes(before, after registry.Records) iter.Seq2[registry.Row, registry.Row] {
	return func(yield func(was, is registry.Row) bool) {
		if before.Gap != after.Gap {
			yield(gapRow{window: before.Gap}, gapRow{window: after.Gap})
		}
	}
}

type gapRow struct {
	window registry.Gap
}

func (gapRow) Key() string { return "gap" }

func (g gapRow) Encode() ([]byte, error) { return json.Marshal(g.window) }

func (gapRow) Holder() registry.Holder { return nil }

func (g gapRow) PutInto(r *registry.Records) { r.Gap = g.window }

func (gapRow) DeleteFrom(r *registry.Records) { r.Gap = registry.Gap{} }
