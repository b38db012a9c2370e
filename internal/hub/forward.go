package hub

import (
	"context"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/link"
)

// RemovePeers is [link.RemovePeers].
func RemovePeers(ctx context.Context, root host.Root, name string) error {
	return link.RemovePeers(ctx, root, name)
}
