// Package control is how a command reaches a worker's running service: JSON over HTTP, on one socket that only root
// can use. It also has the lock that keeps the commands which change a worker apart.
package control

import (
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/worker/direct"
)

// SocketFile is where the service listens.
const SocketFile = "/run/wgjoin/control.sock"

// A service that was started before an upgrade of wgjoin may have these two sockets instead. oldPathsSocket answers
// the same questions. oldJoinSocket takes no request: to connect is to ask for a join, so no question may go there.
const (
	oldPathsSocket = "/run/wgjoin/paths.sock"
	oldJoinSocket  = "/run/wgjoin/agent.sock"
)

// Question is a route on which the service answers once.
type Question[In, Out any] protocol.Route[In, Out]

const (
	// Busy lists the workers that have traffic with this one.
	Busy Question[struct{}, []report.Peer] = "/busy"
	// Ping tries the path to the worker of this name or address.
	Ping Question[string, report.Peer] = "/ping"
	// Neighbours tries the paths to a few workers of this machine's own network.
	Neighbours Question[struct{}, []report.Peer] = "/neighbours"
)

// joinRoute asks for a join with the settings as they are now. Its reply is the events of that join, as lines of JSON.
const joinRoute = "/join"

// origin only fills the place of a host in a request's URL.
const origin = "http://worker"

// noPaths answers every question where no service runs, or the service has joined no hub.
func noPaths() error {
	return &fault.Error{
		Code: direct.NoList,
		What: "wgjoin does not run here as a worker that has joined through a hub",
		Fix:  "see: wgjoin status; a static worker reaches all others through the server",
	}
}
