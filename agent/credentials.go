package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	// tokenMargin is the least life with which a saved token is worth starting k3s on.
	tokenMargin = 5 * time.Minute
	// refreshLimit bounds a call that a node with a lease can do without.
	refreshLimit = 3 * time.Second
)

// enrolled is a join's dealings with the hub.
type enrolled struct {
	enrolment
	client   *protocol.Client
	reporter *reporter
	// answered says that the hub granted a request in this attempt.
	answered bool
	// fresh says that the hub did not know this node, so that any saved lease is void.
	fresh bool
	// stalled says that the saved lease has given no handshake.
	stalled bool
}

func (e *enrolled) close() {
	if e.reporter != nil {
		e.reporter.finish(e.client.Close)
	}
}

func (j *join) credentialsStep(ctx context.Context) (summary string, err error) {
	e, hub := &j.enrolled, j.config.hub
	if e.Lease == nil {
		if err := j.checkEnrolment(); err != nil {
			return "", err
		}
	}
	moved := e.Hub != hub.address || j.state.NodeName != j.identity.name
	if !e.Keys.Whole() {
		// The state goes first, since it is what binds the keys to this instance.
		j.saveStateAhead()
		e.Keys = protocol.NewKeys()
		j.sink.Changed("make keys in " + j.root.at(enrolmentFile))
	}
	e.Version, e.Hub, e.Fingerprints = enrolmentVersion, hub.address, hub.fingerprints
	keys := e.enrolment
	e.client = protocol.NewClient(hub.address, hub.fingerprints, e.Keys)
	e.client.Ready = j.saveAhead(func() error { return disk.WriteJSON(j.root.at(enrolmentFile), keys) })
	e.reporter = newReporter(e.client)

	switch {
	case e.Lease == nil, moved, j.machine.certName != j.identity.name && time.Until(e.TokenExpires) < tokenMargin:
		err = j.askHub(ctx, e.Lease == nil || j.machine.certName != j.identity.name)
	case j.retrying: // The lease may be what is wrong.
		err = j.refreshLease(ctx)
	}
	if err != nil {
		return "", err
	}
	summary = fmt.Sprintf("%s, leased by the hub at %s", e.Lease.Address.Addr(), hub.address)
	if !e.answered {
		summary += " earlier"
	}
	if err = k3s.CheckRanges(e.Lease.PodRanges, e.Lease.ServiceRanges, j.config.link); err == nil {
		j.saveEnvAhead(ctx)
	}
	return summary, err
}

// refreshLease asks again for a lease that was saved, and keeps that if the hub cannot answer.
func (j *join) refreshLease(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, refreshLimit)
	defer cancel()
	err := j.askHub(ctx, false)
	if err != nil && !j.enrolled.fresh && slices.Contains([]fault.Code{"", protocol.Unavailable, protocol.SlowDown}, fault.From(err).Code) && fault.From(err).Kind == fault.Passing {
		return nil
	}
	return err
}

// askHub gets the lease, and saves it. It proves this node's right to join only if the hub may not know its key.
func (j *join) askHub(ctx context.Context, wantsToken bool) error {
	e := &j.enrolled
	request := protocol.Request{
		Name: j.identity.name, ProviderID: string(j.identity.providerID), InstanceID: j.remembered().InstanceID,
		WireGuardKey: e.Keys.Tunnel().PublicKey().String(), WantsToken: wantsToken, Stalled: e.stalled,
	}
	e.stalled = false
	j.sink.Waiting(&fault.Error{What: "no answer from the hub at " + e.Hub, Fix: "allow that TCP port inbound at the VPS and its provider"})
	var reply protocol.Reply
	var err error
	if e.Lease != nil {
		reply, err = e.client.Enrol(ctx, request)
	}
	if e.Lease == nil || err != nil && fault.From(err).Code == protocol.UnknownKey {
		request.WantsToken, e.fresh = true, true
		if err = j.prove(ctx, &request); err == nil {
			reply, err = e.client.Enrol(ctx, request)
		}
	}
	if err != nil {
		return err
	}

	granted := e.enrolment
	if granted.Lease = &reply.Lease; reply.Token != "" && reply.Token != granted.Token {
		granted.Token, granted.TokenExpires = reply.Token, time.Now().Add(time.Duration(reply.TokenSeconds)*time.Second).UTC().Truncate(time.Second)
	}
	if j.access, err = granted.access(j.config.mtu); err != nil {
		return err
	}
	e.enrolment, e.answered = granted, true
	j.saveAhead(func() error { // If this is lost, the same keys get the same lease again.
		if err := disk.WriteJSON(j.root.at(enrolmentFile), granted); err != nil {
			return err
		}
		return disk.Remove(j.root.at(inviteFile))
	})
	return nil
}

func (j *join) prove(ctx context.Context, request *protocol.Request) error {
	if request.Invite = j.config.hub.invite.Text.Reveal(); request.Invite != "" || j.config.instance == nil {
		return nil
	}
	credentials, err := imds.RoleCredentials(ctx, j.config.imdsEndpoint)
	if err != nil {
		return err
	}
	for _, hub := range j.config.hub.fingerprints { // We cannot know yet which key the hub will show.
		binding := protocol.Binding{Hub: hub, Node: j.enrolled.Keys.Fingerprint(), WireGuardKey: request.WireGuardKey}
		proof, err := aws.Sign(ctx, binding, credentials, j.config.instance.Region, time.Now())
		if err != nil {
			return err
		}
		request.Proofs = append(request.Proofs, proof)
	}
	return nil
}
