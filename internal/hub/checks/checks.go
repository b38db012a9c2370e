// Package checks is `wgjoin doctor` and `wgjoin status` on the hub. It changes nothing.
package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/setup"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/wireguard"
)

// found is what the checks have found. Each field is set by one check, and read only by those that wait for it.
type found struct {
	root       host.Root
	config     config.Hub
	serverName string
	agentless  bool
	version    string
	nodes      []*kube.Node
	// members are the history too.
	members report.Members
	leases  map[string]report.Member
	peers   report.HubPeers
	// roster is read before any check, and calls are made to its other hubs when a check first wants them.
	roster report.Roster
	calls  func() map[string]call
}

// Run checks the hub's machine, and every Node as cluster-autoscaler sees it.
func Run(ctx context.Context, root host.Root) (report.Diagnosis, error) {
	if err := host.RequireRoot("doctor"); err != nil {
		return report.Diagnosis{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, doctor.Limit)
	defer cancel()
	f := &found{root: root}
	if admin.NewClient(root).Serving(ctx) {
		f.readRoster(ctx)
	}
	return doctor.Run(ctx, append([]doctor.Step{
		doctor.Check(doctor.Config, f.checkConfig),
		doctor.Check(doctor.Service, f.checkService, doctor.Config),
		doctor.Check(doctor.Disk, f.checkDisk, doctor.Config),
		doctor.Check(doctor.DNS, f.checkDNS, doctor.Config),
		doctor.Check(doctor.PublicAddress, f.checkPublicAddress, doctor.DNS),
		doctor.Check(doctor.Ranges, f.checkRanges, doctor.Config),
		doctor.Check(doctor.NetworkManager, f.checkManagers, doctor.Config),
		doctor.Check(doctor.Proxy, f.checkProxy, doctor.Config),
		doctor.Check(doctor.Link, f.checkLink, doctor.Config),
		doctor.Check(doctor.Forwarding, f.checkForwarding, doctor.Config),
		doctor.Check(doctor.Firewall, f.checkFirewall, doctor.Config),
		doctor.Check(doctor.Server, f.checkServer, doctor.Config),
		doctor.Check(doctor.Flannel, f.checkFlannel, doctor.Link, doctor.Server),
		doctor.Check(doctor.ServiceAddress, f.checkServiceAddress, doctor.Server, doctor.Link, doctor.Ranges),
		doctor.Check(doctor.Certificates, f.checkCertificates, doctor.Config),
		doctor.Check(doctor.Version, f.checkVersions, doctor.Server),
		doctor.Check(doctor.ProviderID, f.checkProviderIDs, doctor.Server, doctor.Service),
		doctor.Check(doctor.Joins, f.checkJoins, doctor.Service),
		doctor.Check(doctor.DeadNodes, f.checkDead, doctor.Server),
		doctor.Check(doctor.UnleasedNodes, f.checkUnleased, doctor.Server, doctor.Service),
		doctor.Check(doctor.Capacity, f.checkCapacity, doctor.Server, doctor.Service),
		doctor.Check(doctor.AWSRights, f.checkRights, doctor.Server, doctor.Service),
	}, f.hubChecks(ctx)...)...).Report(), nil
}

func (f *found) checkConfig(doctor.Exam) (_ string, err error) {
	f.config, err = config.Load(f.root)
	if err == nil {
		f.serverName, f.agentless, err = setup.ServerNode(f.root)
	}
	return "the hub at " + f.config.Endpoint(), err
}

func (f *found) checkService(e doctor.Exam) (_ string, err error) {
	if !admin.NewClient(f.root).Serving(e) { // Asking would open the database in its place.
		return "", fault.New("the hub does not run, so no worker can enrol and none is reaped",
			"see `journalctl -u wgjoin-hub`, and run: systemctl start wgjoin-hub")
	}
	err = f.readRecords(e)
	return fmt.Sprintf("the hub runs; leases: %d", len(f.leases)), err
}

func (f *found) readRecords(ctx context.Context) (err error) {
	f.members, err = admin.NewClient(f.root).Members(ctx)
	f.leases = f.members.Leases()
	f.peers, _ = admin.NewClient(f.root).Peers(ctx) // An older hub has none.
	return err
}

func (f *found) checkDisk(doctor.Exam) (string, error) {
	return doctor.CheckDisks(f.root.At(host.HubState), f.root.At(f.config.DataDir), f.root.At(host.EditLock))
}

func (f *found) checkCertificates(e doctor.Exam) (string, error) {
	expires, err := f.config.Server(f.root).Expires()
	if err != nil {
		return "", cmp.Or(e.Need(doctor.Server), err)
	}
	detail, err := doctor.CheckCertificates(expires, "systemctl restart k3s")
	if err != nil || e.Need(doctor.Service) != nil {
		return detail, err
	}
	var late []string
	for name, m := range f.leases {
		if m.State == report.Ready && k3s.RenewalDue(m.CertificateExpires, k3s.WarningMargin, time.Now()) {
			days := k3s.DaysLeft(m.CertificateExpires, time.Now())
			late = append(late, fmt.Sprintf("%s has %d days left", name, days))
		}
	}
	slices.Sort(late)
	if len(late) > 0 {
		what := "workers' certificates expire soon: " + report.FirstFew(late)
		return "", doctor.Warn(fault.New(what, "restart k3s on those; their pods run on"))
	}
	return detail, nil
}

func (f *found) checkDNS(e doctor.Exam) (string, error) {
	return doctor.CheckNames(e, f.config.PublicAddress)
}

func (f *found) checkRanges(doctor.Exam) (string, error) {
	c := f.config
	networks, err := netdump.Networks(c.Interface)
	for _, address := range c.Addresses() {
		if local, found := netdump.Clash(address, networks); found {
			what := fmt.Sprintf("the tunnel's range %s overlaps the local network %s", address.Masked(), local)
			return "", fault.New(what, "move that network; the tunnel's range cannot change")
		}
	}
	err = errors.Join(err, k3s.CheckRanges(c.Network(), c.Interface, true))
	return "no local network overlaps the tunnel's range or the cluster's", err
}

func (f *found) checkManagers(doctor.Exam) (string, error) {
	return doctor.CheckManagers(f.config.Interface, f.config.Adopt)
}

func (f *found) checkLink(e doctor.Exam) (string, error) {
	name := f.config.Interface
	link, err := wireguard.Inspect(name, netip.Addr{})
	if err != nil || link.Running && link.PublicKey == f.config.PublicKey() {
		return fmt.Sprintf("%s is up, MTU %d", name, link.MTU), err
	}
	if f.config.Adopt {
		return "", fault.New(name+" is not up with the key that workers know",
			"run, with the file that was adopted: systemctl restart wg-quick@"+name)
	}
	down := fault.New(name+" is not up with the hub's key", "see: journalctl -u wgjoin-hub")
	return "", e.Unless(down, doctor.Service, doctor.NetworkManager)
}

func (f *found) checkForwarding(doctor.Exam) (string, error) {
	return doctor.CheckForwarding(f.config.Interface, f.config.Address6.IsValid())
}

func (f *found) checkProxy(doctor.Exam) (string, error) {
	own := f.config.Address.Addr().String()
	return doctor.CheckProxy(f.root, host.ServerUnit(f.root), k3s.RoleServer, f.config.Addresses(), own)
}

func (f *found) checkFirewall(doctor.Exam) (string, error) {
	c, worker := f.config, f.config.Address.Addr().Next()
	public, err := c.Firewall().PublicLinks()
	if err != nil {
		return "", err
	}
	var packets []firewall.Packet
	for _, link := range public {
		tcp, udp := firewall.Port{Number: uint16(c.Port)}, firewall.Port{UDP: true, Number: uint16(c.Port)}
		packets = append(packets, firewall.Packet{In: link}.ToPorts(tcp, udp)...)
	}
	toServer := firewall.Packet{In: c.Interface, From: worker, To: c.Address.Addr()}.ToPorts(c.K3sPorts()...)
	for _, h := range f.roster.Hubs {
		fromHub := (firewall.Packet{In: c.Interface, From: h.Address, To: c.Address.Addr()})
		if !h.Self {
			toServer = append(toServer, fromHub.ToPorts(firewall.EtcdPorts()...)...)
		}
	}
	relayed := firewall.Packet{In: c.Interface, Out: c.Interface, From: worker, To: worker.Next()}
	if !f.agentless {
		toServer = append(toServer, doctor.FromPods(c.PodRanges, c.ServiceRanges, c.Address.Addr(), c.API())...)
	}
	return doctor.CheckPassage(slices.Concat(packets, toServer, relayed.ToPorts(firewall.VXLAN()))...)
}

func (f *found) checkServer(e doctor.Exam) (_ string, err error) {
	server := f.config.Server(f.root)
	defer server.Close()
	ctx, cancel := context.WithTimeout(e, 2*doctor.AnswerLimit)
	defer cancel()
	f.version, err = server.Version(ctx)
	if err == nil {
		f.nodes, err = server.Nodes(ctx)
	}
	if err != nil {
		if expires, unread := server.Expires(); unread == nil && time.Now().After(expires) {
			return "", doctor.Skip("since certificates failed")
		}
		return "", e.Unless(fault.Wrap(err, "the Kubernetes API does not answer", "see: journalctl -u k3s"),
			doctor.Quorum)
	}
	return fmt.Sprintf("k3s %s answers; Nodes: %d", f.version, len(f.nodes)), nil
}

// settleTime is how long a server may take from its start until its kube-proxy has made the services' rules.
const settleTime = 2 * time.Minute

func (f *found) checkServiceAddress(e doctor.Exam) (string, error) {
	if f.agentless {
		return "", doctor.Skip("this server runs no pods")
	}
	detail, err := doctor.CheckServiceAddress(e, f.config.ServiceRanges)
	if age, runs := k3s.Age(k3s.RoleServer); err != nil && runs && age < settleTime {
		const what = "k3s has only just started, and the API's service address does not answer yet"
		err = doctor.Warn(fault.New(what, "run this again in two minutes"))
	}
	return detail, e.Unless(err, doctor.Firewall)
}

// checkRights asks the service, whose credentials need not be this shell's.
func (f *found) checkRights(e doctor.Exam) (string, error) {
	identity, err := admin.NewClient(f.root).Rights(e)
	switch {
	case err != nil:
		return "", doctor.Warn(err)
	case identity == "":
		return "the hub has no AWS credentials, and goes by silence", nil
	default:
		return "the hub has its rights, with " + identity, nil
	}
}
