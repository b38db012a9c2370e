package control

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/unixsock"
)

// slowWatcher is how long a watcher may take to read an event, before it is dropped.
const slowWatcher = time.Second

// Paths answers the questions. A *direct.Paths is one.
type Paths interface {
	Busy(ctx context.Context) []report.Peer
	Ping(ctx context.Context, name string) (report.Peer, error)
	Neighbours(ctx context.Context) ([]report.Peer, error)
}

// Service is what the socket serves.
type Service struct {
	// Join asks for a join, and yields its events, and those of any later attempt, until ctx ends.
	Join func(ctx context.Context) iter.Seq[progress.Event]
	// Paths returns nil until the worker has joined through a hub.
	Paths func() Paths
}

// Serve answers in the background until stop is called. It replaces any old socket, so the caller must hold the run
// lock.
func Serve(root host.Root, service Service) (stop func(), err error) {
	listener, err := unixsock.Listen(root.At(SocketFile))
	if err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.HandleFunc(joinRoute, service.streamJoin)
	Busy.handle(mux, service, func(ctx context.Context, paths Paths, _ struct{}) ([]report.Peer, error) {
		return paths.Busy(ctx), nil
	})
	Ping.handle(mux, service, func(ctx context.Context, paths Paths, name string) (report.Peer, error) {
		return paths.Ping(ctx, name)
	})
	Neighbours.handle(mux, service, func(ctx context.Context, paths Paths, _ struct{}) ([]report.Peer, error) {
		return paths.Neighbours(ctx)
	})

	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // Serve's error only says that stop was called.
	return func() { _ = server.Close() }, nil
}

func (q Question[In, Out]) handle(mux *http.ServeMux, service Service,
	answer func(context.Context, Paths, In) (Out, error)) {
	mux.HandleFunc(string(q), func(w http.ResponseWriter, r *http.Request) {
		protocol.Announce(w.Header()) // The caller is a protocol.Route, which refuses a server that is older.
		var in In
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			refuse(w, err)
			return
		}
		paths := service.Paths()
		if paths == nil {
			refuse(w, noPaths())
			return
		}

		out, err := answer(r.Context(), paths, in)
		if err != nil {
			refuse(w, err)
			return
		}
		_ = json.NewEncoder(w).Encode(out) // A caller that has gone needs no answer.
	})
}

func refuse(w http.ResponseWriter, err error) {
	w.WriteHeader(http.StatusConflict)
	_ = json.NewEncoder(w).Encode(fault.From(err)) // A caller that has gone needs no answer.
}

func (s Service) streamJoin(w http.ResponseWriter, r *http.Request) {
	for event := range s.Join(r.Context()) {
		if err := send(w, event); err != nil {
			return
		}
	}
}

func send(w http.ResponseWriter, event progress.Event) error {
	response := http.NewResponseController(w)
	if err := response.SetWriteDeadline(time.Now().Add(slowWatcher)); err != nil {
		return err
	}
	if err := json.NewEncoder(w).Encode(event); err != nil {
		return err
	}
	return response.Flush()
}
