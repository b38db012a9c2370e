package daemon

import (
	"context"
	"encoding/json"
	"net"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/unixsock"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// The control socket has one use: whoever connects asks for a join with the settings
// as they are now, and is sent its events as lines of JSON. Only root may connect.

// slowWatcher is how long a watcher that does not read may hold the loop up.
const slowWatcher = time.Second

// listen accepts until ctx ends. It may replace an old socket, because its caller holds the run lock.
func listen(ctx context.Context, root host.Root) (<-chan net.Conn, error) {
	listener, err := unixsock.Listen(root.At(state.SocketFile))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	accepted := make(chan net.Conn)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			select {
			case accepted <- conn:
			case <-ctx.Done():
				_ = conn.Close()
			}
		}
	}()
	return accepted, nil
}

// watchers follow the attempts. A latecomer is told the current one from its start.
type watchers struct {
	history []progress.Event
	conns   []net.Conn
}

func (w *watchers) sawVerdict() bool {
	isVerdict := func(e progress.Event) bool { return e.Kind == progress.Succeeded || e.Kind == progress.Failed }
	return slices.ContainsFunc(w.history, isVerdict)
}

func (w *watchers) admit(conn net.Conn) {
	if send(conn, w.history...) {
		w.conns = append(w.conns, conn)
	}
}

func (w *watchers) tell(event progress.Event) {
	w.history = append(slices.DeleteFunc(w.history, func(old progress.Event) bool {
		return old.Kind == progress.Waiting || old.Kind == progress.Bytes && event.Kind == progress.Bytes
	}), event)
	w.conns = slices.DeleteFunc(w.conns, func(conn net.Conn) bool { return !send(conn, event) })
}

func (w *watchers) dismiss() {
	for _, conn := range w.conns {
		_ = conn.Close()
	}
}

// send closes the connection of a watcher that has gone, and returns false.
func send(conn net.Conn, events ...progress.Event) bool {
	_ = conn.SetWriteDeadline(time.Now().Add(slowWatcher))
	for _, event := range events {
		if json.NewEncoder(conn).Encode(event) != nil {
			_ = conn.Close()
			return false
		}
	}
	return true
}

// Watch asks the service for a join, and passes its events to see until that is done, the service goes or ctx ends.
func Watch(ctx context.Context, see func(progress.Event) (done bool)) error {
	conn, err := unixsock.Dial(ctx, state.SocketFile)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for decoder := json.NewDecoder(conn); ; {
		var event progress.Event
		if err := decoder.Decode(&event); err != nil || see(event) {
			return err
		}
	}
}
