package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/join"
	"github.com/wgjoin/wgjoin/wireguard"
)

const (
	// silentLooks leaves a server that was knocked at time for WireGuard's own answer, which comes within 10 s.
	silentLooks = 4
	// nodeEvery spares the API server: the Node is read at every third look.
	nodeEvery = 3
	readLimit = 5 * time.Second
)

// watchHealth follows a join that has succeeded, until ctx ends or it has told rejoin why the join must be made again.
func watchHealth(ctx context.Context, joined join.Result, rejoin func(why string)) {
	s, path, reader := joined.Spec, joined.Path, joined.Spec.NodeReader()
	defer reader.Close()
	received, silent, why := path.Received, 0, ""
	hadNode, missed := s.StartK3s || joined.Cluster.Registered, false
	for look := 1; why == "" && retry.Sleep(ctx, repairEvery); look++ {
		link, _ := wireguard.Inspect(s.Interface, path.Server) // The repair reports a link that cannot be read.
		if silent++; link.Received != received {
			received, silent = link.Received, 0
		} else {
			pathprobe.Knock(path.Server)
		}
		switch {
		case link.Running && (link.Index != path.Index || link.MTU != path.MTU):
			why = s.Interface + " has changed"
		case silent == silentLooks:
			why = "nothing comes through the tunnel"
		case silent <= 1 && (look%nodeEvery == 0 || missed):
			brief, cancel := context.WithTimeout(ctx, readLimit)
			node, err := reader.Read(brief)
			cancel()
			gone := hadNode && errors.Is(err, k3s.ErrNoNode)
			if gone && missed { // One miss may be `provider-id repair` at work.
				why = "its Node is gone"
			} else if err == nil && s.StartK3s && k3s.StalePodNetwork(node.PodRanges) {
				why = "its Node has another pod range"
			}
			hadNode, missed = hadNode || err == nil, gone
		}
	}
	if ctx.Err() == nil {
		rejoin(why)
	}
}
