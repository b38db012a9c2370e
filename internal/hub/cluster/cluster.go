// Package cluster is the hub's view of the Kubernetes API beside it. Its types outlive any one client, since k3s may
// not have started yet, and renews its certificates. Their errors are refusals that a worker can be given.
package cluster

import (
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Connect returns the client of the moment.
type Connect func() (*kube.Client, error)

// Unavailable is the refusal for any failure of k3s or its API. A nil cause gives nil.
func Unavailable(cause error) error {
	if cause == nil {
		return nil
	}
	failure := fault.Wrap(cause, "the hub cannot use the Kubernetes API",
		"if this lasts, see on the hub: journalctl -u k3s")
	failure.Code = protocol.Unavailable
	return failure
}

// do makes a call that returns only an error.
func do(connect Connect, call func(*kube.Client) error) error {
	client, err := connect()
	if err != nil {
		return Unavailable(err)
	}
	return Unavailable(call(client))
}

// get makes a call that returns a value.
func get[T any](connect Connect, call func(*kube.Client) (T, error)) (T, error) {
	client, err := connect()
	if err != nil {
		var zero T
		return zero, Unavailable(err)
	}
	value, err := call(client)
	return value, Unavailable(err)
}
