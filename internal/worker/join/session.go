package join

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// hubSession is an attempt's dealings with the hub. In a static join it is never opened.
type hubSession struct {
	// first is the address of the hub to ask before any others, or "".
	first   string
	client  *protocol.Client
	saved   state.Enrolment
	reports chan protocol.Report
	// forgotten says that the hub did not know this node, so that any saved lease is void.
	forgotten bool
}

// open saves the keys, which must be on disk before the hub sees them. Where
// another hub has granted a lease, the one in the settings is saved only once it has too.
func (h *hubSession) open(s spec.Spec, sink progress.Sink) error {
	h.saved = s.Enrolment.Naming(s.Hubs)
	h.saved.Version, h.saved.Fingerprints = state.Version, s.Fingerprints
	if !h.saved.Keys.Whole() {
		if err := saveState(s, func(*state.Node) {}); err != nil { // It is what binds the keys to this instance.
			return err
		}
		h.saved.Keys = protocol.NewKeys()
		sink.Changed("make keys in " + s.Root.At(state.EnrolmentFile))
	}
	if old := s.Enrolment; !old.Granted() || old.Lease != nil && old.IsWith(s.Hubs) {
		if err := disk.WriteJSON(s.Root.At(state.EnrolmentFile), h.saved); err != nil {
			return err
		}
	}
	called := s.Enrolment.At(s.Hubs, s.Fingerprints)
	called.Keys = h.saved.Keys
	h.client, h.reports = called.Client(s.Saved, h.first), make(chan protocol.Report, 16)
	go h.sendReports()
	return nil
}

// ask gets the lease, and saves it. It proves this node's right to join only if the hub may not know its key.
func (h *hubSession) ask(ctx context.Context, s spec.Spec, request protocol.Request, sink progress.Sink) (
	spec.Access, error) {
	node := s.Remember(s.Saved)
	request.Name, request.ProviderID, request.InstanceID = node.Name, string(node.ProviderID), node.InstanceID
	request.WireGuardKey = h.saved.Keys.Tunnel().PublicKey().String()
	sink.Waiting(&fault.Error{Code: fault.NoHub, What: "no answer from the hub at " + protocol.OneOf(s.Hubs),
		Fix: "allow that TCP port inbound at the VPS and its provider"})
	var reply protocol.Reply
	var err error
	if h.saved.Lease != nil {
		reply, err = protocol.EnrolRoute.Post(ctx, h.client, request)
	}
	if h.saved.Lease == nil || fault.Has(err, protocol.UnknownKey) {
		h.forgotten = true
		reply, err = h.apply(ctx, s, request)
	}
	if err != nil {
		return s.Access, err
	}
	granted := h.saved
	granted.Lease = &reply.Lease
	if reply.Token != "" && reply.Token != granted.Token {
		life := time.Duration(reply.TokenSeconds) * time.Second
		granted.Token, granted.TokenExpires = reply.Token, time.Now().Add(life).UTC().Truncate(time.Second)
	}
	access, err := s.Leased(granted)
	if err == nil {
		err = disk.WriteJSON(s.Root.At(state.EnrolmentFile), granted)
	}
	if err != nil {
		return s.Access, err
	}
	h.saved, access.Confirmed = granted, true
	return access, disk.Remove(s.Root.At(state.InviteFile))
}

// apply asks with every proof that this machine has.
func (h *hubSession) apply(ctx context.Context, s spec.Spec, request protocol.Request) (none protocol.Reply, _ error) {
	const maxTaints = 50 // The request must fit.
	taints := s.Marks().Taints
	request.WantsToken, request.Invite = true, s.Invite.Text.Reveal()
	request.Taints = taints[:min(len(taints), maxTaints)]
	if lease := h.saved.Lease; lease != nil { // The hub may have been restored from a backup that is older than that.
		request.Ephemeral = lease.Ephemeral
		request.Kubelet = protocol.ProveKubelet(s.Machine.Certificate, h.saved.Keys.Fingerprint(), request.WireGuardKey)
	}
	proofs, roleErr := h.prove(ctx, s, request)
	if roleErr == nil {
		request.Proofs = proofs
	} else if request.Kubelet == nil || fault.Has(roleErr, fault.NoIMDS) {
		return none, roleErr
	} // Else it has no role, and has joined by an invite.
	reply, err := protocol.EnrolRoute.Post(ctx, h.client, request)
	if roleErr != nil && fault.Has(err, protocol.UnknownKey) {
		return none, roleErr
	}
	return reply, err
}

// refresh asks again for a lease that was saved, and keeps that if the hub cannot answer.
func (h *hubSession) refresh(ctx context.Context, s spec.Spec, request protocol.Request, sink progress.Sink) (
	spec.Access, error) {
	ctx, cancel := context.WithTimeout(ctx, refreshLimit)
	defer cancel()
	access, err := h.ask(ctx, s, request, sink)
	away := !fault.Lasts(err) && fault.Has(err, fault.NoHub, protocol.Unavailable, protocol.SlowDown, "")
	if !h.forgotten && away || fault.Has(err, protocol.NoQuorum) {
		return s.Access, nil
	}
	return access, err
}

func (h *hubSession) prove(ctx context.Context, s spec.Spec, request protocol.Request) ([]protocol.Proof, error) {
	if request.Invite != "" {
		return nil, nil
	}
	node, bindings := h.saved.Keys.Fingerprint(), make([]protocol.Binding, len(h.saved.Trusted()))
	for i, hub := range h.saved.Trusted() { // We cannot know yet which key the hub will show.
		bindings[i] = protocol.Binding{Hub: hub, Node: node, WireGuardKey: request.WireGuardKey}
	}
	return sources.Provider(s.Settings).Prove(ctx, s.Instance, bindings)
}

// report tells the hub of a step, in order and in the background. The queue has room for all of an attempt's.
func (h *hubSession) report(news protocol.Report) {
	if h.reports != nil {
		h.reports <- news
	}
}

func (h *hubSession) sendReports() {
	defer h.client.Close()
	reachable := true
	for news := range h.reports {
		if reachable || news.Joined || news.Error != "" { // After a failure only the verdict is worth another try.
			ctx, cancel := context.WithTimeout(context.Background(), reportLimit)
			_, err := protocol.ReportRoute.Post(ctx, h.client, news)
			reachable = err == nil
			cancel()
		}
	}
}

func (h *hubSession) close() {
	if h.reports != nil {
		close(h.reports)
	}
}
