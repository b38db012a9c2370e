package checks

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/worker/direct"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/relay"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

const statusLimit = 5 * time.Second

// Status looks at the tunnel, k3s and the Node as they are now.
func Status(ctx context.Context, root host.Root) report.Status {
	ctx, cancel := context.WithTimeout(ctx, statusLimit)
	defer cancel()
	status := report.Status{Problems: []*fault.Error{}, Agent: state.Running(root), Peers: []report.Peer{}}
	note := func(err error) { // A fault that the last join has found too is told once.
		known := func(p *fault.Error) bool { return p.Code != "" && fault.Has(err, p.Code) }
		if err != nil && !slices.ContainsFunc(status.Problems, known) {
			status.Problems = append(status.Problems, fault.From(err))
		}
	}
	node, err := state.ReadNode(root)
	note(err)
	if last, found := state.ReadLastJoin(root); found {
		status.LastJoin = &last.Join
		if last.Join.Error != nil {
			note(last.Join.Error)
		}
		if node.Name == "" {
			node = last.Node
		}
	}
	switch {
	case node.Name != "":
		note(checkRunning(root))
		status.Node = new(node.Report())
		if peers, err := direct.Busy.Ask(ctx, root, struct{}{}); err == nil { // A static worker has none.
			status.Peers = peers
		}
		note(inspectUnit(ctx, root, node, &status))
		note(inspectNode(ctx, root, node, &status))
	case len(status.Problems) > 0:
	case root.Has(host.HubConfig):
		note(fault.New("this machine is the hub, and no worker", "see: wgjoin hub status"))
	case status.Agent:
		note(fault.New("the first join is still under way", "follow it with: wgjoin up"))
	default:
		note(fault.New("this machine has not joined a cluster", "see: wgjoin up --help"))
	}
	status.Healthy = len(status.Problems) == 0
	return status
}

func inspectUnit(ctx context.Context, root host.Root, node state.Node, status *report.Status) error {
	status.K3s = "unmanaged"
	if !node.StartK3s || root != "" {
		return nil
	}
	var manager systemd.Manager
	defer manager.Close()
	unit, err := manager.State(ctx, systemd.K3sAgent)
	status.K3s = unit.Active
	if err == nil && unit.Active != "active" {
		return fault.New("k3s-agent.service is "+unit.Active, k3s.SeeLog)
	}
	return err
}

func inspectNode(ctx context.Context, root host.Root, saved state.Node, status *report.Status) error {
	if saved.Server == "" {
		return fault.New("the hub has not leased this machine an address yet", "see on the hub: wgjoin hub nodes")
	}
	reader, err := saved.Reader(root)
	if err != nil {
		return err
	}
	defer reader.Close()
	enrolment, _ := state.ReadEnrolment(root) // The join reports one that cannot be read.
	status.Hubs = relay.Survey(ctx, saved.Interface, enrolment.Lease.Several())
	status.Warnings, reader.Servers = silentHubs(status.Hubs), answeringFirst(reader.Servers, status.Hubs)
	status.Tunnel, err = inspectTunnel(ctx, saved.Interface, reader.Servers[0])
	if err != nil {
		return err
	}
	node, err := reader.Read(ctx)
	if err == nil {
		id := spec.Identity{Name: saved.Name, ProviderID: saved.ProviderID, Yields: saved.InstanceID == ""}
		_, err = id.Meet(k3sinstall.ProviderID(node.ProviderID))
		err = cmp.Or(err, k3s.CheckNode(node, saved.Address))
		status.Node.ProviderID, status.NodeReady = node.ProviderID, err == nil
	} else if !saved.StartK3s && errors.Is(err, k3s.ErrNoCertificate) { // Whoever starts k3s may not have yet.
		return nil
	}
	return err
}

func inspectTunnel(ctx context.Context, name string, server *url.URL) (*report.Tunnel, error) {
	toward, _ := resolve.First(ctx, server.Hostname()) // Without it, there is no session to show.
	link, err := wireguard.Inspect(name, toward)
	endpoint, _ := link.Endpoint.MarshalText()
	tunnel := &report.Tunnel{
		Interface: name, Up: link.Running, Userspace: link.Userspace, Foreign: link.Foreign,
		MTU: link.MTU, PublicKey: link.PublicKey, Endpoint: string(endpoint),
	}
	if !link.Handshake.IsZero() {
		tunnel.HandshakeAge = new(max(0, int(time.Since(link.Handshake).Seconds())))
	}
	if err == nil && !link.Running {
		err = network.LinkDown(name)
	} else if err == nil && !link.Alive(time.Now()) {
		err = network.NoHandshake(link, false)
	}
	return tunnel, err
}
