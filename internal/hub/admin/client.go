// Package admin is the client of the hub's admin socket.
package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// Client carries out the operator's commands on the hub under one root.
type Client struct{ root host.Root }

// NewClient connects to nothing yet.
func NewClient(root host.Root) Client { return Client{root: root} }

// Serving reports whether the hub's service answers on its socket, which only root can use.
func (c Client) Serving(ctx context.Context) bool { return hub.Serving(ctx, c.root) }

// InviteTerms limit an invite. Zero means no limit.
type InviteTerms = api.InviteTerms

// Revocation ends the right that an invite or a role gives.
type Revocation = api.Revocation

// Removal takes a node, or a server that is dead, out of the cluster.
type Removal = api.Removal

// GroupAccess is what a launch template's user data needs.
type GroupAccess = api.GroupAccess

// ServerInviteLife is how long a server's invite serves, unless the operator says otherwise.
const ServerInviteLife = api.ServerInviteLife

// Invite makes an invite for workers.
func (c Client) Invite(ctx context.Context, terms InviteTerms) (report.Invitation, error) {
	return hub.Ask(ctx, c.root, api.Invite, terms)
}

// InviteServer makes an invite for one more server.
func (c Client) InviteServer(ctx context.Context, life time.Duration) (report.ServerInvitation, error) {
	return hub.Ask(ctx, c.root, api.InviteServer, life)
}

// GroupAccess returns what user data needs, with this invite or with "" none.
func (c Client) GroupAccess(ctx context.Context, invite string) (GroupAccess, error) {
	return hub.Ask(ctx, c.root, api.UserData, invite)
}

// Allow lets the instances of these roles join, and returns all roles that are allowed.
func (c Client) Allow(ctx context.Context, roles ...protocol.Role) (report.Roles, error) {
	return hub.Ask(ctx, c.root, api.Allow, roles)
}

// Members lists the nodes, with what the Kubernetes API says of each now.
func (c Client) Members(ctx context.Context) (report.Members, error) {
	return hub.Ask(ctx, c.root, api.Nodes, api.Listing{})
}

// RecordedMembers lists the nodes as the hub last saw them, and asks no other API.
func (c Client) RecordedMembers(ctx context.Context) (report.Members, error) {
	return hub.Ask(ctx, c.root, api.Nodes, api.Listing{Recorded: true})
}

// Revoke returns a line for each thing that it has done.
func (c Client) Revoke(ctx context.Context, what Revocation) ([]string, error) {
	return hub.Ask(ctx, c.root, api.Revoke, what)
}

// Remove returns a line for each thing that it has done.
func (c Client) Remove(ctx context.Context, what Removal) ([]string, error) {
	return hub.Ask(ctx, c.root, api.Remove, what)
}

// Keep makes a node permanent, or ephemeral again.
func (c Client) Keep(ctx context.Context, name string, permanent bool) error {
	_, err := hub.Ask(ctx, c.root, api.Keep, api.Keeping{Name: name, Permanent: permanent})
	return err
}

// Database returns a copy of the hub's database, for a backup.
func (c Client) Database(ctx context.Context) ([]byte, error) {
	return hub.Ask(ctx, c.root, api.Database, struct{}{})
}

// Rights checks the hub's rights in AWS. It returns whose they are, or "" if the hub has no credentials.
func (c Client) Rights(ctx context.Context) (string, error) {
	return hub.Ask(ctx, c.root, api.Rights, struct{}{})
}

// Version returns the version of the wgjoin that serves.
func (c Client) Version(ctx context.Context) (string, error) {
	return hub.Ask(ctx, c.root, api.Version, struct{}{})
}

// Peers lists people's machines.
func (c Client) Peers(ctx context.Context) (report.HubPeers, error) {
	return hub.Ask(ctx, c.root, api.Peers, struct{}{})
}

// RemovePeer cuts a person's machine off.
func (c Client) RemovePeer(ctx context.Context, name string) error {
	_, err := hub.Ask(ctx, c.root, api.RemovePeer, name)
	return err
}

// Share moves the hub's records into the cluster. serverNode is the name of this server's Node.
func (c Client) Share(ctx context.Context, serverNode string) error {
	_, err := hub.Ask(ctx, c.root, api.Share, serverNode)
	return err
}

// Roster returns the cluster's hubs, as this hub sees them. There is at least one.
func (c Client) Roster(ctx context.Context) (report.Roster, error) {
	roster, err := hub.Ask(ctx, c.root, api.Roster, struct{}{})
	if err != nil || len(roster.Hubs) > 0 {
		return roster, err
	}
	cfg, err := config.Load(c.root)
	if err != nil {
		return report.Roster{}, err
	}
	self := report.RosterHub{
		Address: cfg.Address.Addr(), Endpoint: cfg.Endpoint(), Fingerprint: cfg.Keys.Fingerprint(),
		Self: true, InTouch: true, Reaps: true, Relays: true,
	}
	return report.Roster{Hubs: []report.RosterHub{self}}, nil
}

// Invites lists the invites, and says which are spent.
func (c Client) Invites(ctx context.Context) (report.Invites, error) {
	invites, err := hub.Ask(ctx, c.root, api.Invites, struct{}{})
	for n, i := range invites {
		terms := registry.Invite{Uses: i.Uses, Used: i.Used, Expires: i.Expires, Revoked: i.Revoked}
		invites[n].Spent = terms.Spent(time.Now())
	}
	return invites, err
}

// Leases returns the members that hold one, by name.
func (c Client) Leases(ctx context.Context) (map[string]report.Member, error) {
	members, err := hub.Ask(ctx, c.root, api.Nodes, api.Listing{})
	return members.Leases(), err
}

// Node returns what the hub knows of the nodes of one name: first the one that has a lease, or else the latest.
func (c Client) Node(ctx context.Context, name string) (report.NodeDetails, error) {
	members, err := hub.Ask(ctx, c.root, api.Nodes, api.Listing{Name: name})
	if err != nil || len(members) == 0 {
		unknown := fault.Usage(fmt.Sprintf("the hub knows of no node %.70q", name), "see: wgjoin hub nodes")
		return report.NodeDetails{}, cmp.Or[error](err, unknown)
	}
	slices.SortStableFunc(members, func(a, b report.Member) int {
		return cmp.Or(b.Ended, time.Now()).Compare(cmp.Or(a.Ended, time.Now()))
	})
	return report.NodeDetails{Member: members[0], Others: members[1:]}, nil
}

// Watch calls changed with each member of this name, or with "" of any, and again at each change, until ctx ends.
func (c Client) Watch(ctx context.Context, name string, changed func(report.Member) error) error {
	var known map[report.Member]bool
	for {
		members, err := hub.Ask(ctx, c.root, api.Nodes, api.Listing{Recorded: true})
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && known == nil: // Later, the service may just be restarting.
			return err
		case err == nil:
			now := map[report.Member]bool{}
			for _, m := range members {
				now[m.Essence()] = true
				if !known[m.Essence()] && (name == "" || m.Name == name) && changed(m) != nil {
					return nil // Nobody reads any more.
				}
			}
			known = now
		}
		retry.Sleep(ctx, time.Second)
	}
}
