// Package checks is `wgjoin doctor` on the hub.
package checks

import (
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
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/setup"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/wireguard"
)

// found is what the checks have found. Each field is set by one check, and read only by those that wait for it.
type found struct {
	root host.Root
	inventory
}

// Run checks the hub's machine, and every Node as cluster-autoscaler sees it. It changes nothing.
func Run(ctx context.Context, root host.Root) (report.Diagnosis, error) {
	if err := host.RequireRoot("doctor"); err != nil {
		return report.Diagnosis{}, err
	}
	f := &found{root: root}
	type ids = []report.CheckID
	always, cluster := ids{doctor.Config}, ids{doctor.Server, doctor.Service}
	plain := func(check func() (string, error)) func(context.Context, *doctor.Exam) (string, error) {
		return func(context.Context, *doctor.Exam) (string, error) { return check() }
	}
	return doctor.Run(ctx, []doctor.Check{
		{ID: doctor.Config, Run: plain(f.checkConfig)},
		{ID: doctor.Service, Needs: always, Run: f.checkService},
		{ID: doctor.DNS, Needs: always, Run: func(ctx context.Context, _ *doctor.Exam) (string, error) {
			return doctor.CheckNames(ctx, f.config.PublicAddress)
		}},
		{ID: doctor.Ranges, Needs: always, Run: plain(f.checkRanges)},
		{ID: doctor.NetworkManager, Needs: always, Run: plain(f.checkManagers)},
		{ID: doctor.Link, Needs: always, Run: f.checkLink},
		{ID: doctor.Forwarding, Needs: always, Run: plain(func() (string, error) { return doctor.CheckForwarding(f.config.Interface) })},
		{ID: doctor.Firewall, Needs: always, Run: plain(f.checkFirewall)},
		{ID: doctor.Server, Needs: always, Run: f.checkServer},
		{ID: doctor.Flannel, Needs: ids{doctor.Link, doctor.Server}, Run: plain(f.checkFlannel)},
		{ID: doctor.ServiceAddress, Needs: ids{doctor.Server, doctor.Link, doctor.Ranges}, Run: f.checkServiceAddress},
		{ID: doctor.Version, Needs: ids{doctor.Server}, Run: plain(f.checkVersions)},
		{ID: doctor.ProviderID, Needs: cluster, Run: plain(f.checkProviderIDs)},
		{ID: doctor.DeadNodes, Needs: ids{doctor.Server}, Run: plain(f.checkDead)},
		{ID: doctor.UnleasedNodes, Needs: cluster, Run: plain(f.checkUnleased)},
		{ID: doctor.Capacity, Needs: cluster, Run: plain(f.checkCapacity)},
	}).Report(), nil
}

func (f *found) checkConfig() (_ string, err error) {
	if f.config, err = config.Load(f.root); err == nil {
		f.serverName, f.agentless, err = setup.ServerNode(f.root)
	}
	return "the hub at " + f.config.Endpoint(), err
}

func (f *found) checkService(ctx context.Context, _ *doctor.Exam) (string, error) {
	admin := hub.Admin{Root: f.root}
	if !admin.Serving(ctx) { // Asking would open the database in its place.
		return "", &fault.Error{What: "the hub does not run, so no worker can enrol and none is reaped", Fix: "see `journalctl -u wgjoin-hub`, and run: systemctl start wgjoin-hub"}
	}
	members, err := admin.Nodes(ctx)
	f.leases = map[string]report.Member{}
	for _, m := range members {
		if m.Ended.IsZero() {
			f.leases[m.Name] = m
		}
	}
	return fmt.Sprintf("the hub runs; leases: %d", len(f.leases)), err
}

func (f *found) checkRanges() (string, error) {
	networks, err := netdump.Networks(f.config.Interface)
	if local, found := netdump.Clash(f.config.Address, networks); found {
		return "", &fault.Error{
			What: fmt.Sprintf("the tunnel's range %s overlaps the local network %s on %s", f.config.Address.Masked(), local.Prefix, local.Link),
			Fix:  "move that network; the tunnel's range cannot change",
		}
	}
	return "no local network overlaps the tunnel's range or the cluster's", errors.Join(err, k3s.CheckRanges(f.config.PodRanges, f.config.ServiceRanges, f.config.Interface))
}

func (f *found) checkManagers() (string, error) {
	if f.config.Adopt {
		return "", doctor.Skip(f.config.Interface + " is not wgjoin's")
	}
	return doctor.CheckManagers(f.config.Interface)
}

func (f *found) checkLink(_ context.Context, e *doctor.Exam) (string, error) {
	name := f.config.Interface
	link, err := wireguard.Inspect(name, netip.Addr{})
	switch {
	case err != nil:
		return "", err
	case link.Running && link.PublicKey == f.config.PublicKey():
		return fmt.Sprintf("%s is up, MTU %d", name, link.MTU), nil
	case f.config.Adopt:
		return "", &fault.Error{What: name + " is not up with the key that workers know", Fix: "run, with the file that was adopted: systemctl restart wg-quick@" + name}
	}
	return "", e.Unless(&fault.Error{What: name + " is not up with the hub's key", Fix: "see: journalctl -u wgjoin-hub"}, doctor.Service, doctor.NetworkManager)
}

func (f *found) checkFirewall() (string, error) {
	c := f.config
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

func (f *found) checkServer(ctx context.Context, _ *doctor.Exam) (string, error) {
	cluster := f.config.Server(f.root)
	defer cluster.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*doctor.AnswerLimit)
	defer cancel()
	client, err := cluster.Client()
	if err == nil {
		f.version, err = client.GitVersion(ctx)
	}
	if err == nil {
		f.nodes, err = client.Nodes(ctx)
	}
	if err != nil {
		return "", &fault.Error{What: "the Kubernetes API does not answer", Why: err.Error(), Fix: "see: journalctl -u k3s"}
	}
	return fmt.Sprintf("k3s %s answers; Nodes: %d", f.version, len(f.nodes)), nil
}

func (f *found) checkFlannel() (string, error) {
	if err := f.checkAnnounced(); err != nil {
		return "", err
	}
	return doctor.CheckOverlay(f.config.Interface, "run `wgjoin hub init`, which sets flannel-iface; then delete flannel.1 and restart k3s")
}

func (f *found) checkServiceAddress(ctx context.Context, e *doctor.Exam) (string, error) {
	if f.agentless {
		return "", doctor.Skip("this server runs no pods")
	}
	detail, err := doctor.CheckServiceAddress(ctx, f.config.ServiceRanges)
	if err != nil {
		return "", e.Unless(err, doctor.Firewall)
	}
	return detail, nil
}
