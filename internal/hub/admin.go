package hub

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/report"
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
	err = whenFree(ctx, func() (err error) { // Whoever has the database may be the service, as it starts.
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
	ctx, cancel := context.WithTimeout(ctx, busyLimit/2)
	defer cancel()
	return command.Work(h.Server, ctx, in)
}

// busyLimit is how long the database is waited for.
const busyLimit = time.Minute

// whenFree calls use again for as long as another process has the database open.
func whenFree(ctx context.Context, use func() error) error {
	err := use()
	for began := time.Now(); errors.Is(err, store.ErrBusy) && ctx.Err() == nil && time.Since(began) < busyLimit; {
		err = use() // It has waited a while itself.
	}
	return err
}

// Invites lists the invites, and says which are spent.
func Invites(ctx context.Context, root host.Root) (report.Invites, error) {
	invites, err := Ask(ctx, root, api.Invites, struct{}{})
	for n, i := range invites {
		terms := registry.Invite{Uses: i.Uses, Used: i.Used, Expires: i.Expires, Revoked: i.Revoked}
		invites[n].Spent = terms.Spent(time.Now())
	}
	return invites, err
}

// Leases returns the members that hold one, by name.
func Leases(ctx context.Context, root host.Root) (map[string]report.Member, error) {
	members, err := Ask(ctx, root, api.Nodes, struct{}{})
	leases := map[string]report.Member{}
	for _, m := range members {
		if m.Ended.IsZero() {
			leases[m.Name] = m
		}
	}
	return leases, err
}
