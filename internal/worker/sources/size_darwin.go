package sources

import "github.com/wgjoin/wgjoin/internal/worker/spec"

// size is not known: no Mac is a worker.
func size() spec.Size { return spec.Size{} }
