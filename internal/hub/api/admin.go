package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/build"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// Command is a route of the admin socket, with the work that answers it.
type Command[In, Out any] struct {
	protocol.Route[In, Out]
	Work func(*Server, context.Context, In) (Out, error)
	// Writes says that it may change the records.
	Writes bool
}

func reads[In, Out any](path string, work func(*Server, context.Context, In) (Out, error)) Command[In, Out] {
	return Command[In, Out]{protocol.Route[In, Out](path), work, false}
}

func writes[In, Out any](path string, work func(*Server, context.Context, In) (Out, error)) Command[In, Out] {
	return Command[In, Out]{protocol.Route[In, Out](path), work, true}
}

func (c Command[In, Out]) serve(mux *http.ServeMux, s *Server) {
	mux.Handle("POST "+string(c.Route), handle(func(ctx context.Context, in In) (Out, error) {
		return c.Work(s, ctx, in)
	}))
}

// The commands. A new binary calls an old hub until that is restarted, so these too stay as they are.
var (
	Invite   = writes("/invite", (*Server).invite)
	Invites  = reads("/invites", (*Server).invites)
	UserData = reads("/user-data", (*Server).userData) // takes an invite, or ""
	Allow    = writes("/allow", (*Server).allow)       // replies with all that are allowed
	Nodes    = reads("/nodes", (*Server).nodes)
	Revoke   = writes("/revoke", (*Server).revoke) // replies with a line for each thing done
	Remove   = writes("/remove", (*Server).remove) // likewise
	Database = writes("/database", (*Server).database)
	Rights   = reads("/rights", (*Server).rights) // replies with whose they are, or "" if the hub has none
	Version  = reads("/version", (*Server).version)
	Keep     = writes("/keep", (*Server).keep)
	Roster   = reads("/roster", (*Server).roster)
	Share    = writes("/share", (*Server).share) // takes the name of the server's Node
	// InviteServer is a route of its own, since an older hub would take a new field for a worker's invite.
	InviteServer = writes("/invite-server", (*Server).inviteServer)
	Peers        = reads("/peers", (*Server).listPeers)
	AddPeer      = writes("/add-peer", (*Server).addPeer)
	RemovePeer   = writes("/remove-peer", (*Server).removePeer) // takes its name
)

const (
	// listLimit is how long `hub nodes` waits for the Kubernetes API before it shows what was last seen.
	listLimit = 2 * time.Second
	// rightsLimit leaves `doctor` the time to say that AWS does not answer.
	rightsLimit = 6 * time.Second
)

// Admin serves the admin socket's routes.
func (s *Server) Admin() http.Handler {
	mux := http.NewServeMux()
	for _, serve := range []func(*http.ServeMux, *Server){
		Invite.serve, Invites.serve, UserData.serve, Allow.serve,
		Nodes.serve, Revoke.serve, Remove.serve, Database.serve, Rights.serve,
		Version.serve, Keep.serve, Peers.serve, AddPeer.serve, RemovePeer.serve,
		Roster.serve, Share.serve, InviteServer.serve,
	} {
		serve(mux, s)
	}
	return mux
}

func (s *Server) database(ctx context.Context, _ struct{}) ([]byte, error) {
	_, _ = s.Control.Peers.Observe(ctx) // Fresh endpoints let a restored hub call its workers.
	return s.Database(ctx)
}

func (s *Server) rights(ctx context.Context, _ struct{}) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, rightsLimit)
	defer cancel()
	identity, err := s.Control.CheckRights(ctx)
	return identity, cmp.Or(s.FleetErr, err)
}

func (s *Server) access(id protocol.InviteID, invite string) report.HubAccess {
	access := s.Config.Access()
	access.Invite, access.InviteID = invite, id
	if len(s.common().Hubs) > 1 {
		access.Hubs = s.common().Hubs
	}
	return access
}

func (*Server) version(context.Context, struct{}) (string, error) { return build.Version(), nil }

// InviteTerms limit an invite. Zero means no limit.
type InviteTerms struct {
	Uses      int
	TTL       time.Duration
	Ephemeral bool
}

func (s *Server) invite(ctx context.Context, terms InviteTerms) (report.Invitation, error) {
	if terms.Uses < 0 || terms.TTL < 0 {
		return report.Invitation{}, fault.Usage("--uses and --ttl cannot be negative", "give 0 for no limit")
	}
	access, err := s.makeInvite(ctx, registry.Invite{Uses: terms.Uses, Ephemeral: terms.Ephemeral}, terms.TTL)
	return report.Invitation{HubAccess: access}, err
}

// A server's invite hands over the cluster, so it serves once, and for no longer than this.
const (
	ServerInviteLife    = 15 * time.Minute
	maxServerInviteLife = time.Hour
)

func (s *Server) inviteServer(ctx context.Context, life time.Duration) (report.ServerInvitation, error) {
	if life <= 0 || life > maxServerInviteLife {
		return report.ServerInvitation{}, fault.Usage("a server's invite hands over the cluster, so it must be brief",
			"give a --ttl of up to 1h, or none for 15m")
	}
	access, err := s.makeInvite(ctx, registry.Invite{Uses: 1, Server: true}, life)
	return report.ServerInvitation{HubAccess: access}, err
}

func (s *Server) makeInvite(ctx context.Context, stored registry.Invite, life time.Duration) (report.HubAccess, error) {
	made := protocol.NewInvite()
	stored.ID, stored.Hash = made.ID, made.Hash()
	if life > 0 {
		stored.Expires = time.Now().Add(life).UTC()
	}
	_, err := store.Update(ctx, s.Store, store.Durable, func(r registry.Records) (registry.Records, error) {
		r.Invites = r.Invites.With(made.ID, stored)
		return r, nil
	})
	if err == nil {
		s.Log.Info("invited", "invite", made.ID, "uses", stored.Uses, "ttl", life, "server", stored.Server)
	}
	return s.access(made.ID, made.Text.Reveal()), err
}

func (s *Server) invites(context.Context, struct{}) (report.Invites, error) {
	list := report.Invites{}
	for _, i := range s.Store.Snapshot().Invites.All() {
		list = append(list, report.Invite{
			ID: i.ID, Uses: i.Uses, Used: i.Used, Expires: i.Expires, Ephemeral: i.Ephemeral, Revoked: i.Revoked,
			Server: i.Server,
		})
	}
	slices.SortStableFunc(list, func(a, b report.Invite) int { return a.Expires.Compare(b.Expires) })
	return list, nil
}

// GroupAccess is what a launch template's user data needs.
type GroupAccess struct {
	Access   report.HubAccess
	Warnings []string
}

func (s *Server) userData(_ context.Context, text string) (reply GroupAccess, _ error) {
	const fix = "make one for a group with: wgjoin hub invite --uses 0 --ttl 0 --ephemeral"
	warn := func(warning string) { reply.Warnings = append(reply.Warnings, warning) }
	if len(s.common().Hubs) > 1 {
		warn("an image with wgjoin's first release takes no list as hub; give it one address, or a name that has all")
	}
	records := s.Store.Snapshot()
	invite, err := records.CheckInvite(text, time.Now())
	switch {
	case text == "":
		reply.Access = s.access("", "")
		if records.Roles.Len() == 0 {
			warn("no role is allowed yet, so no instance can join with this; run: wgjoin hub allow ROLE-ARN")
		}
	case err != nil:
		return reply, fault.Usage(fault.From(err).What, fix)
	case invite.Uses == 1:
		return reply, fault.Usage("this invite serves once, and every instance gets the same user data", fix)
	default:
		warn("this user data holds a secret: " +
			"whoever can read the launch template, or IMDS on an instance, can join the cluster")
		reply.Access = s.access(invite.ID, text)
		if invite.Uses > 0 || !invite.Expires.IsZero() {
			warn("the invite has a limit, past which new instances cannot join; see: wgjoin hub invite --list")
		}
	}
	return reply, nil
}

func (s *Server) allow(ctx context.Context, roles []protocol.Role) (report.Roles, error) {
	for _, role := range slices.DeleteFunc(roles, s.Store.Snapshot().Roles.Has) {
		_, err := store.Update(ctx, s.Store, store.Durable, func(r registry.Records) (registry.Records, error) {
			r.Roles = r.Roles.With(role, true)
			return r, nil
		})
		if err != nil {
			return nil, err
		}
		s.Log.Info("allowed", "role", role)
	}
	return append(report.Roles{}, s.Store.Snapshot().AllowedRoles()...), nil
}
