package agent

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

const statusLimit = 5 * time.Second

var errNotRunning = &fault.Error{What: "wgjoin does not run, so nothing keeps the tunnel in order", Fix: "run: wgjoin up"}

func errLinkDown(name string) error {
	return &fault.Error{What: name + " is not up", Fix: "see: journalctl -u wgjoin"}
}

// Status looks at the tunnel, k3s and the Node as they are now. It changes nothing.
func Status(ctx context.Context, in settings.Input) (report.Status, error) {
	r := root(in.Root)
	if r == "" {
		if err := host.RequireRoot("status"); err != nil {
			return report.Status{}, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, statusLimit)
	defer cancel()

	status := report.Status{Problems: []*fault.Error{}, Agent: disk.Locked(r.at(runLockFile))}
	note := func(err error) {
		if err != nil {
			status.Problems = append(status.Problems, fault.From(err))
		}
	}
	node, err := readState(r)
	note(err)
	if last, found := readJSON[record](r.at(recordFile)); found {
		if status.LastJoin = &last.Join; last.Join.Error != nil {
			note(last.Join.Error)
		}
		if node.NodeName == "" {
			node = last.Node
		}
	}
	switch {
	case node.NodeName != "":
		if !status.Agent {
			note(errNotRunning)
		}
		inspect(ctx, r, node, &status, note)
	case len(status.Problems) > 0:
	case disk.Exists(r.at(host.HubConfig)):
		note(&fault.Error{What: "this machine is the hub, and `status` is for workers", Fix: "see: wgjoin hub nodes, and: wgjoin doctor"})
	case status.Agent:
		note(&fault.Error{What: "the first join is still under way", Fix: "follow it with: wgjoin up"})
	default:
		note(&fault.Error{What: "this machine has not joined a cluster", Fix: "see: wgjoin up --help"})
	}
	status.Healthy = len(status.Problems) == 0
	return status, nil
}

func inspect(ctx context.Context, r root, node state, status *report.Status, note func(error)) {
	described := node.report()
	status.Node, status.K3s = &described, "unmanaged"
	if node.StartK3s && r == "" {
		var manager systemd.Manager
		defer manager.Close()
		unit, err := manager.State(ctx, systemd.K3sAgent)
		if status.K3s = unit.Active; err == nil && unit.Active != "active" {
			err = &fault.Error{What: "k3s-agent.service is " + unit.Active, Fix: seeK3sLog}
		}
		note(err)
	}
	if node.Server == "" {
		note(&fault.Error{What: "the hub has not leased this machine an address yet", Fix: "see on the hub: wgjoin hub nodes"})
		return
	}
	server, err := url.Parse(node.Server)
	if err == nil {
		status.Tunnel, err = inspectTunnel(ctx, node.Interface, server)
	}
	if err != nil {
		if last := status.LastJoin; last == nil || last.Error == nil || last.Error.What != fault.From(err).What {
			note(err)
		}
		return
	}

	reader := node.nodeReader(r, server)
	defer reader.close()
	object, err := reader.read(ctx)
	if err == nil {
		id := identity{name: node.NodeName, providerID: node.ProviderID, yields: node.InstanceID == ""}
		err = errors.Join(id.meet(k3sinstall.ProviderID(object.ProviderID)), judgeNode(object, node.NodeName, node.Address))
		described.ProviderID, status.NodeReady = object.ProviderID, err == nil
	}
	if node.StartK3s || !errors.Is(err, errNoCertificate) { // Whoever starts k3s may not have yet.
		note(err)
	}
}

func inspectTunnel(ctx context.Context, name string, server *url.URL) (*report.Tunnel, error) {
	var toward netip.Addr
	if addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", server.Hostname()); err == nil {
		toward = addrs[0].Unmap()
	}
	link, err := wireguard.Inspect(name, toward)
	tunnel := &report.Tunnel{Interface: name, Up: link.Running, Userspace: link.Userspace, Foreign: link.Foreign, MTU: link.MTU, PublicKey: link.PublicKey}
	if link.Endpoint.IsValid() {
		tunnel.Endpoint = link.Endpoint.String()
	}
	if !link.Handshake.IsZero() {
		tunnel.HandshakeAge = new(max(0, int(time.Since(link.Handshake).Seconds())))
	}
	switch {
	case err != nil:
	case !link.Running:
		err = errLinkDown(name)
	case !link.Alive(time.Now()):
		err = noHandshake(link, false)
	}
	return tunnel, err
}
