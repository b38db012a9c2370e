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

// Admin manages the hub whose files are under Root, through its socket, which only root can use.
// While the service is down, each call opens the database and answers itself.
type Admin struct{ Root host.Root }

func (a Admin) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return unixsock.Dial(ctx, a.Root.At(socketFile))
}

// Serving reports whether the hub's service answers.
func (a Admin) Serving(ctx context.Context) bool {
	conn, err := a.dial(ctx, "", "")
	return err == nil && conn.Close() == nil
}

func call[Out, In any](ctx context.Context, a Admin, route string, in In) (out Out, err error) {
	if !a.Serving(ctx) {
		h, ctx, err := open(ctx, a.Root, slog.New(slog.DiscardHandler))
		if err != nil {
			return out, err
		}
		defer h.close() //nolint:errcheck // Whatever was asked for has been saved.
		if err := h.serveAdmin(ctx); err != nil {
			return out, err
		}
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: a.dial}
	return protocol.Call[Out](ctx, transport, "http://hub"+route, in)
}

// Invite makes an invite.
func (a Admin) Invite(ctx context.Context, terms api.InviteTerms) (report.Invitation, error) {
	return call[report.Invitation](ctx, a, api.InvitePath, terms)
}

// Invites lists the invites.
func (a Admin) Invites(ctx context.Context) (report.Invites, error) {
	invites, err := call[report.Invites](ctx, a, api.InvitesPath, struct{}{})
	for n, i := range invites {
		terms := registry.Invite{Uses: i.Uses, Used: i.Used, Expires: i.Expires, Revoked: i.Revoked}
		invites[n].Spent = terms.Spent(time.Now())
	}
	return invites, err
}

// Access returns what a launch template needs, with the invite if that is not zero and can serve a group.
func (a Admin) Access(ctx context.Context, invite protocol.Invite) (api.GroupAccess, error) {
	return call[api.GroupAccess](ctx, a, api.UserDataPath, invite.Text.Reveal())
}

// Allow adds roles, and returns all that are allowed.
func (a Admin) Allow(ctx context.Context, roles ...protocol.Role) (report.Roles, error) {
	return call[report.Roles](ctx, a, api.AllowPath, roles)
}

// Revoke returns a line for each thing that it did.
func (a Admin) Revoke(ctx context.Context, r api.Revocation) ([]string, error) {
	return call[[]string](ctx, a, api.RevokePath, r)
}

// Remove returns a line for each thing that it did.
func (a Admin) Remove(ctx context.Context, r api.Removal) ([]string, error) {
	return call[[]string](ctx, a, api.RemovePath, r)
}

// Nodes lists the members, and then the history.
func (a Admin) Nodes(ctx context.Context) (report.Members, error) {
	return call[report.Members](ctx, a, api.NodesPath, struct{}{})
}

// Leases returns the members that hold one, by name.
func (a Admin) Leases(ctx context.Context) (map[string]report.Member, error) {
	members, err := a.Nodes(ctx)
	leases := map[string]report.Member{}
	for _, m := range members {
		if m.Ended.IsZero() {
			leases[m.Name] = m
		}
	}
	return leases, err
}
