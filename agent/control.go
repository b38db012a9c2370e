package agent

import (
	"context"
	"encoding/json"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/unixsock"
)

// The control socket has one use: whoever connects asks for a join with the settings
// as they are now, and is sent its events as lines of JSON. Only root may connect.

// slowWatcher is how long a watcher that does not read may hold the join up.
const slowWatcher = time.Second

// listenForWatchers may replace an old socket, because its caller holds the run lock.
func listenForWatchers(ctx context.Context, path string) (watchers <-chan net.Conn, stop func(), err error) {
	listener, err := unixsock.Listen(path)
	if err != nil {
		return nil, nil, err
	}
	stop = func() { _ = listener.Close() }
	accepted := make(chan net.Conn)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			select {
			case accepted <- conn:
			case <-ctx.Done():
				_ = conn.Close()
			}
		}
	}()
	return accepted, stop, nil
}

// audience is those who watch the attempts. A latecomer is told the current one from its start.
type audience struct {
	mu       sync.Mutex
	history  []progress.Event
	watchers []net.Conn
}

func (a *audience) reset() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.history = nil
}

// over reports whether the current attempt has given its verdict.
func (a *audience) over() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.ContainsFunc(a.history, func(e progress.Event) bool { return e.Kind == progress.Succeeded || e.Kind == progress.Failed })
}

func (a *audience) admit(watcher net.Conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if send(watcher, a.history...) {
		a.watchers = append(a.watchers, watcher)
	}
}

func (a *audience) tell(event progress.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.history = slices.DeleteFunc(a.history, func(old progress.Event) bool {
		return old.Kind == progress.Waiting || old.Kind == progress.Bytes && event.Kind == progress.Bytes
	})
	a.history = append(a.history, event)
	a.watchers = slices.DeleteFunc(a.watchers, func(watcher net.Conn) bool { return !send(watcher, event) })
}

func (a *audience) dismiss() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, watcher := range a.watchers {
		_ = watcher.Close()
	}
	a.watchers = nil
}

// send closes the connection of a watcher that has gone, and returns false.
func send(watcher net.Conn, events ...progress.Event) bool {
	_ = watcher.SetWriteDeadline(time.Now().Add(slowWatcher))
	for _, event := range events {
		if json.NewEncoder(watcher).Encode(event) != nil {
			_ = watcher.Close()
			return false
		}
	}
	return true
}

// watch passes the service's events to see until that returns true, the service goes away or ctx ends.
func watch(ctx context.Context, see func(progress.Event) (done bool)) error {
	conn, err := unixsock.Dial(ctx, controlFile)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for decoder := json.NewDecoder(conn); ; {
		var event progress.Event
		if err := decoder.Decode(&event); err != nil {
			return err
		}
		if see(event) {
			return nil
		}
	}
}
