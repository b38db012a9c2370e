package hub

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/unixsock"
)

// Serving reports whether the service of the hub under root answers on its socket, which only root can use.
func Serving(ctx context.Context, root host.Root) bool {
	conn, err := unixsock.Dial(ctx, root.At(socketFile))
	return err == nil && conn.Close() == nil
}

// Ask calls an admin route. While the service is down, it opens the database and answers itself.
func Ask[In, Out any](ctx context.Context, root host.Root, route protocol.Route[In, Out], in In) (out Out, _ error) {
	if !Serving(ctx, root) {
		h, ctx, err := open(ctx, root, slog.New(slog.DiscardHandler))
		if err != nil {
			return out, err
		}
		defer h.Close() // Whatever was asked for has been saved.
		if err := h.serveAdmin(ctx); err != nil {
			return out, err
		}
	}
	dial := func(context.Context, string, string) (net.Conn, error) {
		return unixsock.Dial(ctx, root.At(socketFile))
	}
	return route.Call(ctx, &http.Transport{DisableKeepAlives: true, DialContext: dial}, "http://hub", in)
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
