package drain

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/controller/nodestatus"
	"github.com/wgjoin/wgjoin/internal/hub/members"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// recorder stands for the Nodes, and for the lifecycle's controller.
type recorder struct {
	left protocol.Remaining
	// during runs in each pass.
	during func()
	calls  []string
}

func (r *recorder) Drain(_ context.Context, _ *kube.Node, reason string, force bool) (protocol.Remaining, error) {
	r.calls = append(r.calls, fmt.Sprintf("drain %q, force %t", reason, force))
	r.during()
	return r.left, nil
}

func (r *recorder) NoteDrain(lease registry.Lease, drained bool) {
	r.calls = append(r.calls, fmt.Sprintf("%q met: %t", lease.Notice, drained))
}

func TestWhatANoticeSetsOff(t *testing.T) {
	lease := hubfake.Lease("a", 2)
	for name, c := range map[string]struct {
		notice                    protocol.Notice
		left                      protocol.Remaining
		foreignNode, liftedDuring bool
		want                      []string
	}{
		"a drain that is done": {
			notice: protocol.Notice{Kind: protocol.Terminate, Expired: true},
			want:   []string{`drain "terminate", force true`, `"terminate" met: true`},
		},
		"pods that are held": {
			notice: protocol.Notice{Kind: protocol.Down},
			left:   protocol.Remaining{Held: 1},
			want:   []string{`drain "down", force false`, `"down" met: false`},
		},
		"a kind that the hub does not know": {
			notice: protocol.Notice{Kind: "teleport"},
			want:   []string{`drain "stop", force false`, `"stop" met: true`},
		},
		"another machine's Node": {
			notice:      protocol.Notice{Kind: protocol.Stop},
			foreignNode: true,
			want:        []string{`"stop" met: true`},
		},
		"a notice that is lifted as its cordon lands": {
			notice:       protocol.Notice{Kind: protocol.Stop},
			liftedDuring: true,
			want:         []string{`drain "stop", force false`, `drain "", force false`, `"" met: true`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			records := hubfake.NewStore(t, lease)
			node := hubfake.NodeOf(lease)
			if c.foreignNode {
				node.Addresses = nil
			}
			cluster := &hubfake.Cluster{}
			cluster.Put(node)
			seen := &recorder{left: c.left, during: func() {
				if c.liftedDuring {
					records.Amend(lease, func(l *registry.Lease) { l.Notice = lifted })
				}
			}}
			tracker := &members.Tracker{}
			drainer := &Controller{
				Store:     records,
				Tracker:   tracker,
				Nodes:     seen,
				Status:    &nodestatus.Controller{Store: records, Tracker: tracker, Nodes: cluster},
				Lifecycle: seen,
				Log:       hubfake.Quiet(),
			}

			left, err := drainer.Drain(t.Context(), lease, c.notice)
			require.NoError(t, err)
			assert.Equal(t, c.left, left)
			assert.Equal(t, c.want, seen.calls)
		})
	}
}
