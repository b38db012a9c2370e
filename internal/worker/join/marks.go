package join

import (
	"context"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// PassOnMarks has the hub make the changes of node-label and node-taint to the Node, or else says how to make them.
// It only warns. A change that the hub has not answered stays noted for the next call.
func PassOnMarks(ctx context.Context, s spec.Spec, hasNode bool, sink progress.Sink) {
	saved, _ := state.ReadNode(s.Root) // The join has reported one that cannot be read.
	if saved.ChangedMarks == "" {
		return
	}
	change := s.MarksChange(saved.ChangedMarks)
	byHand := spec.KubectlFor(s.Identity.Name, change)
	var reply protocol.LabelReply
	var err error
	if s.Enrols() && byHand != "" {
		err = state.CallHub(ctx, s.Root, func(ctx context.Context, hub *protocol.Client) (err error) {
			reply, err = protocol.LabelsRoute.Post(ctx, hub, change)
			return err
		})
	}
	const changed = "node-label or node-taint has changed, and "
	switch {
	case byHand == "", !hasNode && !s.Enrols():
	case !s.Enrols():
		sink.Warn(changed+"a static node cannot make that change to its Node; on the server, run: %s", byHand)
	case err != nil:
		sink.Warn(changed+"the Node gets that once the hub answers: %s", fault.From(err).What)
		return
	case len(reply.Foreign) > 0:
		sink.Warn("the hub cannot tell that this node has set the taints %s, so it leaves them as they are; "+
			"on the server, change them with: kubectl taint node %s",
			strings.Join(reply.Foreign, ", "), s.Identity.Name)
	default:
		sink.Note("change the Node's labels and taints")
	}
	if err := saveState(s, func(n *state.Node) { n.ChangedMarks = "" }); err != nil {
		sink.Warn("%v", err)
	}
}
