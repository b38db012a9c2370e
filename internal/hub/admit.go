package hub

import (
	"context"
	"crypto/subtle"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	// sessionLife is how long WireGuard accepts a handshake's keys.
	sessionLife = 180 * time.Second
	// settling is how long after an enrolment, or our own start, a missing handshake proves nothing.
	settling = 30 * time.Second
)

func refuse(code fault.Code, what, fix string) error {
	return &fault.Error{Kind: fault.Final, Code: code, What: what, Fix: fix}
}

// caller is who is on the other end of a connection.
type caller struct {
	key    protocol.Fingerprint
	source netip.Addr
}

func checkRequest(request protocol.Request) error {
	key, keyErr := wgtypes.ParseKey(request.WireGuardKey)
	_, idErr := k3sinstall.ParseProviderID(request.ProviderID)
	if k3s.CheckNodeName(request.Name) != nil || keyErr != nil || key.String() != request.WireGuardKey || key == (wgtypes.Key{}) ||
		request.ProviderID != "" && idErr != nil || len(request.ProviderID) > 200 || request.InstanceID != "" && k3s.CheckNodeName(request.InstanceID) != nil {
		return refuse(protocol.BadRequest, "the request's name, key, instance or provider ID is malformed", "")
	}
	return nil
}

// admit gives a new key a lease if it has the right to one. The lease is on disk when it returns.
func (h *hub) admit(ctx context.Context, who caller, request protocol.Request) (*member, error) {
	l := lease{Key: who.key, WireGuardKey: request.WireGuardKey, Member: report.Member{
		Name: request.Name, InstanceID: request.InstanceID, ProviderID: request.ProviderID, State: report.Joining,
	}}
	var err error
	back, returning := h.awaited(l)
	switch {
	case returning:
		l.Invite = back.Invite
	case request.Invite != "":
		l.Invite, err = h.checkInvite(request.Invite)
	case len(request.Proofs) > 0:
		l.Role, err = h.checkProof(ctx, who, request)
		l.InstanceID, l.Ephemeral = request.Name, true
	default:
		err = refuse(protocol.UnknownKey, "the hub does not know this machine, and it has no invite", "get one on the hub with: wgjoin hub invite")
	}
	if err == nil {
		err = h.clearName(ctx, l)
	}
	if err != nil {
		return nil, err
	}
	return h.grant(&application{lease: l, request: request, returning: returning})
}

func (h *hub) checkInvite(text string) (protocol.InviteID, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	given, err := protocol.ParseInvite(text)
	stored := h.invites[given.ID]
	if err != nil || subtle.ConstantTimeCompare(stored.Hash, given.Hash()) != 1 {
		return "", refuse(protocol.BadInvite, "the hub did not make this invite", "get one on this hub with: wgjoin hub invite")
	}
	return given.ID, stored.check()
}

func (i invite) check() error {
	if why := i.Spent(time.Now()); why != "" {
		return refuse(protocol.BadInvite, fmt.Sprintf("the invite %s is %s", i.ID, why), "get another on the hub with: wgjoin hub invite")
	}
	return nil
}

func (h *hub) checkProof(ctx context.Context, who caller, request protocol.Request) (protocol.Role, error) {
	binding := protocol.Binding{Hub: h.identity.Keys.Fingerprint(), Node: who.key, WireGuardKey: request.WireGuardKey}
	i := slices.IndexFunc(request.Proofs, func(p protocol.Proof) bool { return p.Hub == binding.Hub })
	if i < 0 {
		return "", refuse(protocol.BadProof, "the instance's proof was made for another hub", "")
	}
	if !h.limits.mayAskSTS(who.source, time.Now()) {
		return "", errSlowDown
	}
	h.mu.Lock()
	roles := h.allowedRoles()
	h.mu.Unlock()
	proof := request.Proofs[i]
	named, err := h.sts.Verify(ctx, binding, proof, roles, time.Now())
	if err != nil {
		return "", err
	}
	// STS does not tell the zone, so the region is as far as the ID can be checked.
	zone, instance, _ := strings.Cut(strings.TrimPrefix(request.ProviderID, "aws:///"), "/")
	if request.Name != named.InstanceID || instance != named.InstanceID || !strings.HasPrefix(zone, proof.Region) || !strings.HasPrefix(request.ProviderID, "aws:///") {
		return "", refuse(protocol.WrongIdentity, fmt.Sprintf("STS names the instance %s, and the node's name and provider ID must too", named.InstanceID),
			"leave node-name and provider-id unset on an instance that joins by its role")
	}
	return named.Role, nil
}

// clearName makes sure that the name is free. An instance that STS has named may take its own from a key whose tunnel is dead.
func (h *hub) clearName(ctx context.Context, l lease) error {
	h.mu.Lock()
	holder := h.members.byName[l.Name]
	if holder != nil && holder.Key == l.Key { // Its own earlier request got here first.
		h.mu.Unlock()
		return nil
	}
	err := h.checkBans(l)
	if err == nil && holder != nil && holder.State != report.Leaving {
		if err = nameTaken(l.Name); l.Role != "" {
			err = h.retire(holder)
		}
	}
	h.mu.Unlock()
	if err != nil {
		return err
	}
	if holder != nil {
		return h.finishLeaving(ctx, holder)
	}
	client, _, err := h.cluster.Client()
	if err != nil {
		return clusterDown(err)
	}
	if l.Role != "" {
		return nil
	}
	node, err := client.Node(ctx, l.Name)
	if err != nil {
		return clusterDown(err)
	} else if node != nil {
		return nameTaken(l.Name)
	}
	return nil
}

func nameTaken(name string) error {
	return refuse(protocol.NameTaken, "the name "+name+" is taken in this cluster",
		fmt.Sprintf("set another node-name; or, if that machine is gone, run on the hub: wgjoin hub remove --forget %s (or, if it never enrolled: kubectl delete node %[1]s)", name))
}

// retire starts the removal of an instance's old key. The caller holds mu, as for the methods below.
func (h *hub) retire(old *member) error {
	_, _, err := h.observePeers()
	if err != nil || time.Since(old.Handshake) < sessionLife || time.Since(old.Enrolled) < settling || time.Since(h.started) < settling {
		return &fault.Error{
			Code: protocol.InstanceAlive,
			What: "the instance " + old.Name + " has enrolled with another key, whose tunnel is alive",
			Fix:  "if that key was lost, this mends itself in 3 minutes; if not, something else holds the instance's role credentials",
		}
	}
	return h.startLeaving(old, replaced, "replaced by a new key of the same instance", false)
}

func (h *hub) checkBans(l lease) error {
	for _, key := range []string{string(l.Key), l.InstanceID} {
		if name, banned := h.bans[key]; banned {
			return refuse(protocol.Removed, "this machine was removed from the cluster", "to let it join again, run on the hub: wgjoin hub remove --forget "+name)
		}
	}
	return nil
}
