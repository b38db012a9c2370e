package hub

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/unixsock"
)

// Serving reports whether the service of the hub under root answers on its socket, which only root can use.
func Serving(ctx context.Context, root host.Root) bool {
	conn, err := unixsock.Dial(ctx, root.At(socketFile))
	return err == nil && conn.Close() == nil
}

// Ask has the service carry a command out. While that is down, it opens the database and does so itself.
func Ask[In, Out any](ctx context.Context, root host.Root, command api.Command[In, Out], in In) (out Out, err error) {
	dial := func(context.Context, string, string) (net.Conn, error) {
		return unixsock.Dial(ctx, root.At(socketFile))
	}
	err = store.WhenFree(ctx, func() (err error) { // Whoever has the database may be the service, as it starts.
		if Serving(ctx, root) {
			out, err = command.Call(ctx, &http.Transport{DisableKeepAlives: true, DialContext: dial}, "http://hub", in)
		} else {
			out, err = askDatabase(ctx, root, command, in)
		}
		return err
	})
	return out, err
}

func askDatabase[In, Out any](ctx context.Context, root host.Root, command api.Command[In, Out], in In) (
	none Out, _ error) {
	how := opening{log: slog.New(slog.DiscardHandler), readOnly: !command.Writes, detached: root != ""}
	h, ctx, err := open(ctx, root, how)
	if err != nil {
		return none, err
	}
	defer h.Close() // Whatever was asked for has been saved.
	if h.shared != nil && !how.readOnly && !how.detached {
		h.followCluster(ctx)
		for began := time.Now(); h.shared.Behind() != nil && time.Since(began) < localTimeout; {
			if !retry.Sleep(ctx, 50*time.Millisecond) {
				break
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, store.BusyLimit/2)
	defer cancel()
	return command.Work(h.Server, ctx, in)
}
