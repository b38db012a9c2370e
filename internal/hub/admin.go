package hub

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/unixsock"
)

// listLimit is how long `hub nodes` waits for the Kubernetes API before it shows what was last seen.
const listLimit = 2 * time.Second

// serveAdmin may replace an old socket, because the database's lock is ours.
func (h *hub) serveAdmin(root string) (stop func(), err error) {
	listener, err := unixsock.Listen(filepath.Join(root, socketFile))
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /invite", handle(h.invite))
	mux.Handle("POST /invites", handle(h.listInvites))
	mux.Handle("POST /user-data", handle(h.userData))
	mux.Handle("POST /allow", handle(h.allow))
	mux.Handle("POST /revoke", handle(h.revoke))
	mux.Handle("POST /nodes", handle(h.nodes))
	mux.Handle("POST /remove", handle(h.remove))
	mux.Handle("POST /database", handle(h.snapshot))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: readTimeout}
	go func() { _ = server.Serve(listener) }()
	return func() { _ = server.Close() }, nil
}

func invalid(what, fix string) error { return &fault.Error{Kind: fault.Invalid, What: what, Fix: fix} }

func (h *hub) access() report.HubAccess {
	return report.HubAccess{Hub: h.config.Endpoint(), Fingerprint: h.identity.Keys.Fingerprint()}
}

// InviteTerms limit an invite. Zero means no limit.
type InviteTerms struct {
	Uses      int
	TTL       time.Duration
	Ephemeral bool
}

func (h *hub) invite(_ context.Context, terms InviteTerms) (report.Invitation, error) {
	if terms.Uses < 0 || terms.TTL < 0 {
		return report.Invitation{}, invalid("--uses and --ttl cannot be negative", "give 0 for no limit")
	}
	made := protocol.NewInvite()
	stored := invite{Invite: report.Invite{ID: made.ID, Uses: terms.Uses, Ephemeral: terms.Ephemeral}, Hash: made.Hash()}
	if terms.TTL > 0 {
		stored.Expires = time.Now().Add(terms.TTL).UTC()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := commit(h.db, put(invitesBucket, made.ID, stored)); err != nil {
		return report.Invitation{}, err
	}
	h.invites[made.ID] = stored
	h.log.Info("invited", "invite", made.ID, "uses", terms.Uses, "ttl", terms.TTL)
	access := h.access()
	access.Invite, access.InviteID = made.Text.Reveal(), made.ID
	return report.Invitation{HubAccess: access}, nil
}

func (h *hub) listInvites(context.Context, struct{}) (report.Invites, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	list := report.Invites{}
	for _, stored := range h.invites {
		list = append(list, stored.Invite)
	}
	slices.SortFunc(list, func(a, b report.Invite) int { return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.ID, b.ID)) })
	return list, nil
}

type userDataReply struct {
	Access   report.HubAccess
	Warnings []string
}

func (h *hub) userData(_ context.Context, inviteText string) (reply userDataReply, err error) {
	access := h.access()
	if inviteText != "" {
		if access.InviteID, err = h.checkInvite(inviteText); err != nil {
			return reply, invalid(fault.From(err).What, "make one for a group with: wgjoin hub invite --uses 0 --ttl 0 --ephemeral")
		}
		access.Invite = inviteText
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch stored := h.invites[access.InviteID]; {
	case inviteText == "" && len(h.roles) == 0:
		reply.Warnings = []string{"no role is allowed yet, so no instance can join with this; run: wgjoin hub allow ROLE-ARN"}
	case inviteText == "":
	case stored.Uses == 1:
		return reply, invalid("this invite serves once, and every instance gets the same user data", "make one for a group with: wgjoin hub invite --uses 0 --ttl 0 --ephemeral")
	default:
		reply.Warnings = []string{"this user data holds a secret: whoever can read the launch template, or IMDS on an instance, can join the cluster"}
		if stored.Uses > 0 || !stored.Expires.IsZero() {
			reply.Warnings = append(reply.Warnings, "the invite has a limit, past which new instances cannot join; see: wgjoin hub invite --list")
		}
	}
	reply.Access = access
	return reply, nil
}

func (h *hub) allow(_ context.Context, roles []protocol.Role) (report.Roles, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, role := range roles {
		if h.roles[role] {
			continue
		}
		if err := commit(h.db, put(rolesBucket, role, true)); err != nil {
			return nil, err
		}
		h.roles[role] = true
		h.log.Info("allowed", "role", role)
	}
	return append(report.Roles{}, h.allowedRoles()...), nil
}

func (h *hub) nodes(ctx context.Context, _ struct{}) (report.Members, error) {
	ctx, cancel := context.WithTimeout(ctx, listLimit)
	defer cancel()
	_ = h.listen() // What was last seen will do, here and below.
	_ = h.watchNodes(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	list := report.Members{}
	for _, m := range h.members.byKey {
		list = append(list, m.shown())
	}
	slices.SortFunc(list, func(a, b report.Member) int { return a.Address.Compare(b.Address) })
	return append(list, h.history...), nil
}

func (h *hub) snapshot(context.Context, struct{}) ([]byte, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, _, _ = h.observePeers() // Fresh endpoints let a restored hub call its workers.
	var data bytes.Buffer
	err := errors.Join(h.flush(), h.db.View(func(tx *bolt.Tx) error {
		_, err := tx.WriteTo(&data)
		return err
	}))
	return data.Bytes(), err
}
