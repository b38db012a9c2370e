package direct

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/unixsock"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// Question is one that a command asks the service, on a socket that only root can use.
type Question[In, Out any] protocol.Route[In, Out]

// The questions.
const (
	// Busy lists the workers that have traffic with this one.
	Busy Question[struct{}, []report.Peer] = "/busy"
	// Ping tries the path to the worker of this name or address.
	Ping Question[string, report.Peer] = "/ping"
	// Neighbours tries the paths to a few workers of this machine's own network.
	Neighbours Question[struct{}, []report.Peer] = "/neighbours"
)

// Ask fails with NoList if no service answers.
func (q Question[In, Out]) Ask(ctx context.Context, root host.Root, in In) (Out, error) {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return unixsock.Dial(ctx, root.At(state.PathsSocket))
	}
	via := &http.Transport{DisableKeepAlives: true, DialContext: dial}
	out, err := protocol.Route[In, Out](q).Call(ctx, via, "http://worker", in)
	if _, refused := errors.AsType[*fault.Error](err); err != nil && !refused {
		err = reason(NoList, "wgjoin does not run here as a worker that has joined through a hub",
			"see: wgjoin status; a static worker reaches all others through the server")
	}
	return out, err
}

func (q Question[In, Out]) answer(mux *http.ServeMux, work func(context.Context, In) (Out, error)) {
	mux.HandleFunc(string(q), func(w http.ResponseWriter, r *http.Request) {
		var in In
		_ = json.NewDecoder(r.Body).Decode(&in) // Ask has written it.
		if out, err := work(r.Context(), in); err != nil {
			w.WriteHeader(http.StatusConflict)
			_ = json.NewEncoder(w).Encode(fault.From(err))
		} else {
			_ = json.NewEncoder(w).Encode(out)
		}
	})
}

// serve answers until ctx ends. It may replace an old socket, because the service holds the run lock.
func (w *worker) serve(ctx context.Context) {
	listener, err := unixsock.Listen(w.Root.At(state.PathsSocket))
	if err != nil {
		w.sink.Warn("`wgjoin ping` will not work: %v", err)
		return
	}
	mux := http.NewServeMux()
	Busy.answer(mux, w.busyPeers)
	Ping.answer(mux, w.ping)
	Neighbours.answer(mux, w.neighbours)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	_ = server.Serve(listener)
}
