package state

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// callLimit keeps a hub that is gone from holding its caller up.
const callLimit = 5 * time.Second

// CallHub makes one brief call with the keys on disk. Without keys it makes none, since no hub knows this machine.
func CallHub(ctx context.Context, root host.Root, call func(context.Context, *protocol.Client) error) error {
	e, err := ReadEnrolment(root)
	if !e.Keys.Whole() {
		return err
	}
	node, _ := ReadNode(root) // Without it, DNS must do.
	client := e.Client(node.LastGood)
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	return call(ctx, client)
}

// Client returns a client of its hub. Close it after use.
func (e Enrolment) Client(last resolve.LastGood) *protocol.Client {
	client := protocol.NewClient(e.Hub, e.Fingerprints, e.Keys)
	client.Transport.DialContext = last.Dial
	return client
}
