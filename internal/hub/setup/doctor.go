package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/hub"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/wireguard"
)

// patient is what the checks have found. Each field is set by one check, and read only by those that wait for it.
type patient struct {
	root     string
	identity hub.Identity
	census
}

// Doctor checks the hub's machine, and every Node as cluster-autoscaler sees it. It changes nothing.
func Doctor(ctx context.Context, root string) (report.Diagnosis, error) {
	if err := host.RequireRoot("doctor"); err != nil {
		return report.Diagnosis{}, err
	}
	p := &patient{root: root}
	type ids = []report.CheckID
	always, cluster := ids{doctor.Config}, ids{doctor.Server, doctor.Service}
	plain := func(check func() (string, error)) func(context.Context, *doctor.Exam) (string, error) {
		return func(context.Context, *doctor.Exam) (string, error) { return check() }
	}
	return doctor.Run(ctx, []doctor.Check{
		{ID: doctor.Config, Run: plain(p.checkConfig)},
		{ID: doctor.Service, Needs: always, Run: p.checkService},
		{ID: doctor.DNS, Needs: always, Run: func(ctx context.Context, _ *doctor.Exam) (string, error) {
			return doctor.CheckNames(ctx, p.config.PublicAddress)
		}},
		{ID: doctor.Ranges, Needs: always, Run: plain(p.checkRanges)},
		{ID: doctor.NetworkManager, Needs: always, Run: plain(p.checkManagers)},
		{ID: doctor.Link, Needs: always, Run: p.checkLink},
		{ID: doctor.Forwarding, Needs: always, Run: plain(func() (string, error) { return doctor.CheckForwarding(p.config.Interface) })},
		{ID: doctor.Firewall, Needs: always, Run: plain(p.checkFirewall)},
		{ID: doctor.Server, Needs: always, Run: p.checkServer},
		{ID: doctor.Flannel, Needs: ids{doctor.Link, doctor.Server}, Run: plain(p.checkFlannel)},
		{ID: doctor.ServiceAddress, Needs: ids{doctor.Server, doctor.Link, doctor.Ranges}, Run: p.checkServiceAddress},
		{ID: doctor.Version, Needs: ids{doctor.Server}, Run: plain(p.checkVersions)},
		{ID: doctor.ProviderID, Needs: cluster, Run: plain(p.checkProviderIDs)},
		{ID: doctor.DeadNodes, Needs: ids{doctor.Server}, Run: plain(p.checkDead)},
		{ID: doctor.UnleasedNodes, Needs: cluster, Run: plain(p.checkUnleased)},
		{ID: doctor.Capacity, Needs: cluster, Run: plain(p.checkCapacity)},
	}), nil
}

func (p *patient) checkConfig() (_ string, err error) {
	if p.config, err = hub.ReadConfig(p.root); err != nil {
		return "", err
	}
	var found bool
	if p.identity, found, err = hub.ReadIdentity(p.root); !found {
		return "", cmp.Or[error](err, &fault.Error{What: "the hub's keys are missing from " + hub.StateDir, Fix: "run: wgjoin hub restore FILE"})
	}
	server, err := surveyServer(p.root)
	if err != nil {
		return "", err
	}
	p.serverName, p.agentless = server.name, server.on(k3s.FlagDisableAgent)
	return "the hub at " + p.config.Endpoint(), nil
}

func (p *patient) checkService(ctx context.Context, _ *doctor.Exam) (string, error) {
	admin := hub.Admin{Root: p.root}
	if !admin.Serving(ctx) { // Asking would open the database in its place.
		return "", &fault.Error{What: "the hub does not run, so no worker can enrol and none is reaped", Fix: "see `journalctl -u wgjoin-hub`, and run: systemctl start wgjoin-hub"}
	}
	members, err := admin.Nodes(ctx)
	p.leases = map[string]report.Member{}
	for _, m := range members {
		if m.Ended.IsZero() {
			p.leases[m.Name] = m
		}
	}
	return fmt.Sprintf("the hub runs; leases: %d", len(p.leases)), err
}

func (p *patient) checkRanges() (string, error) {
	networks, err := netdump.Networks(p.config.Interface)
	if local, found := netdump.Clash(p.config.Address, networks); found {
		return "", &fault.Error{
			What: fmt.Sprintf("the tunnel's range %s overlaps the local network %s on %s", p.config.Address.Masked(), local.Prefix, local.Link),
			Fix:  "move that network; the tunnel's range cannot change",
		}
	}
	return "no local network overlaps the tunnel's range or the cluster's", errors.Join(err, k3s.CheckRanges(p.config.PodRanges, p.config.ServiceRanges, p.config.Interface))
}

func (p *patient) checkManagers() (string, error) {
	if p.config.Adopt {
		return "", doctor.Skip(p.config.Interface + " is not wgjoin's")
	}
	return doctor.CheckManagers(p.config.Interface)
}

func (p *patient) checkLink(_ context.Context, e *doctor.Exam) (string, error) {
	name := p.config.Interface
	link, err := wireguard.Inspect(name, netip.Addr{})
	switch {
	case err != nil:
		return "", err
	case link.Running && link.PublicKey == p.identity.PublicKey():
		return fmt.Sprintf("%s is up, MTU %d", name, link.MTU), nil
	case p.config.Adopt:
		return "", &fault.Error{What: name + " is not up with the key that workers know", Fix: "run, with the file that was adopted: systemctl restart wg-quick@" + name}
	}
	return "", e.Unless(&fault.Error{What: name + " is not up with the hub's key", Fix: "see: journalctl -u wgjoin-hub"}, doctor.Service, doctor.NetworkManager)
}

func (p *patient) checkFirewall() (string, error) {
	c := p.config
	public, err := firewall.Public(c.Interface, nil)
	if err != nil {
		return "", err
	}
	var packets []firewall.Packet
	for _, link := range public.Links {
		for _, udp := range []bool{false, true} {
			packets = append(packets, firewall.Packet{In: link, Port: firewall.Port{UDP: udp, Number: uint16(c.Port)}})
		}
	}
	worker := c.Address.Addr().Next()
	for _, port := range c.K3sPorts() {
		packets = append(packets, firewall.Packet{In: c.Interface, From: worker, To: c.Address.Addr(), Port: port})
	}
	return doctor.CheckPassage(append(packets, firewall.Packet{In: c.Interface, Out: c.Interface, From: worker, To: worker.Next(), Port: firewall.AgentPorts()[0]})...)
}

func (p *patient) checkServer(ctx context.Context, _ *doctor.Exam) (string, error) {
	cluster := hub.NewCluster(p.root, p.config.DataDir, p.config.APIPort)
	defer cluster.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*doctor.Patience)
	defer cancel()
	client, _, err := cluster.Client()
	if err == nil {
		p.version, err = client.GitVersion(ctx)
	}
	if err == nil {
		p.nodes, err = client.Nodes(ctx)
	}
	if err != nil {
		return "", &fault.Error{What: "the Kubernetes API does not answer", Why: err.Error(), Fix: "see: journalctl -u k3s"}
	}
	return fmt.Sprintf("k3s %s answers; Nodes: %d", p.version, len(p.nodes)), nil
}

func (p *patient) checkFlannel() (string, error) {
	if err := p.checkAnnounced(); err != nil {
		return "", err
	}
	return doctor.CheckOverlay(p.config.Interface, "run `wgjoin hub init`, which sets flannel-iface; then delete flannel.1 and restart k3s")
}

func (p *patient) checkServiceAddress(ctx context.Context, e *doctor.Exam) (string, error) {
	if p.agentless {
		return "", doctor.Skip("this server runs no pods")
	}
	detail, err := doctor.CheckServiceAddress(ctx, p.config.ServiceRanges)
	if err != nil {
		return "", e.Unless(err, doctor.Firewall)
	}
	return detail, nil
}
