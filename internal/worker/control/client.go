package control

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/unixsock"
)

// Ask fails with direct.NoList if no service answers.
func (q Question[In, Out]) Ask(ctx context.Context, root host.Root, in In) (Out, error) {
	var zero Out
	conn, err := unixsock.Dial(ctx, root.At(SocketFile))
	if err != nil {
		conn, err = unixsock.Dial(ctx, root.At(oldPathsSocket))
	}
	if err != nil {
		return zero, noPaths()
	}
	defer conn.Close()

	out, err := protocol.Route[In, Out](q).Call(ctx, over(conn), origin, in)
	if _, refused := errors.AsType[*fault.Error](err); err != nil && !refused {
		return zero, noPaths()
	}
	return out, err
}

// over returns a transport for one request on a connection.
func over(conn net.Conn) http.RoundTripper {
	dial := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	return &http.Transport{DialContext: dial, DisableKeepAlives: true}
}

// Watch asks the service for a join, and passes its events to see. It returns nil once see is done, and an error if
// the service goes or ctx ends first.
func Watch(ctx context.Context, root host.Root, see func(progress.Event) (done bool)) error {
	events, err := askForJoin(ctx, root)
	if err != nil {
		return err
	}
	defer events.Close()
	stop := context.AfterFunc(ctx, func() { _ = events.Close() })
	defer stop()

	decoder := json.NewDecoder(events)
	for {
		var event progress.Event
		if err := decoder.Decode(&event); err != nil {
			return err
		}
		if see(event) {
			return nil
		}
	}
}

func askForJoin(ctx context.Context, root host.Root) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, origin+joinRoute, nil)
	if err != nil {
		return nil, err
	}
	conn, err := unixsock.Dial(ctx, root.At(SocketFile))
	if err != nil {
		return unixsock.Dial(ctx, root.At(oldJoinSocket))
	}

	response, err := over(conn).RoundTrip(request)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return response.Body, nil
}
