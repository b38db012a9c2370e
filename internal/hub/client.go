package hub

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"

	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/unixsock"
)

// Admin manages the hub whose files are under Root, through its socket, which only root can use.
// While the service is down, each call opens the database and answers itself.
type Admin struct{ Root string }

// Serving reports whether the hub's service answers.
func (a Admin) Serving(ctx context.Context) bool {
	conn, err := unixsock.Dial(ctx, filepath.Join(a.Root, socketFile))
	return err == nil && conn.Close() == nil
}

func call[Out, In any](ctx context.Context, a Admin, route string, in In) (out Out, err error) {
	if !a.Serving(ctx) {
		h, err := open(a.Root, slog.New(slog.DiscardHandler))
		if err != nil {
			return out, err
		}
		defer func() { _ = h.close() }() // Whatever was asked for has been committed.
		stop, err := h.serveAdmin(a.Root)
		if err != nil {
			return out, err
		}
		defer stop()
	}
	return protocol.Call[Out](ctx, &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return unixsock.Dial(ctx, filepath.Join(a.Root, socketFile))
	}}, "http://hub"+route, in)
}

// Invite makes an invite.
func (a Admin) Invite(ctx context.Context, terms InviteTerms) (report.Invitation, error) {
	return call[report.Invitation](ctx, a, "/invite", terms)
}

// Invites lists the invites.
func (a Admin) Invites(ctx context.Context) (report.Invites, error) {
	return call[report.Invites](ctx, a, "/invites", struct{}{})
}

// Access returns what a launch template's user data needs, with the invite if that is not zero and can serve a group.
func (a Admin) Access(ctx context.Context, invite protocol.Invite) (access report.HubAccess, warnings []string, err error) {
	reply, err := call[userDataReply](ctx, a, "/user-data", invite.Text.Reveal())
	return reply.Access, reply.Warnings, err
}

// Allow adds roles, and returns all that are allowed.
func (a Admin) Allow(ctx context.Context, roles []protocol.Role) (report.Roles, error) {
	return call[report.Roles](ctx, a, "/allow", roles)
}

// Revoke returns a line for each thing that it did.
func (a Admin) Revoke(ctx context.Context, r Revocation) ([]string, error) {
	return call[[]string](ctx, a, "/revoke", r)
}

// Remove returns a line for each thing that it did.
func (a Admin) Remove(ctx context.Context, r Removal) ([]string, error) {
	return call[[]string](ctx, a, "/remove", r)
}

// Nodes lists the members, and then the history.
func (a Admin) Nodes(ctx context.Context) (report.Members, error) {
	return call[report.Members](ctx, a, "/nodes", struct{}{})
}
