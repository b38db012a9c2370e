package checks

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/wireguard"
)

// machineChecks look at the hub's disk and network.
type machineChecks struct {
	root   host.Root
	cfg    config.Hub
	roster report.Roster
	// serverName is that of the server's Node, and agentless says that the server runs no pods.
	serverName string
	agentless  bool
}

func (m machineChecks) checkDisk(doctor.Exam) (string, error) {
	return doctor.CheckDisks(m.root.At(host.HubState), m.root.At(m.cfg.DataDir), m.root.At(host.EditLock))
}

func (m machineChecks) checkDNS(e doctor.Exam) (string, error) {
	return doctor.CheckNames(e, m.cfg.PublicAddress)
}

func (m machineChecks) checkRanges(doctor.Exam) (string, error) {
	networks, readErr := netdump.Networks(m.cfg.Interface)
	for _, address := range m.cfg.Addresses() {
		if local, found := netdump.Clash(address, networks); found {
			what := fmt.Sprintf("the tunnel's range %s overlaps the local network %s", address.Masked(), local)
			return "", fault.New(what, "move that network; the tunnel's range cannot change")
		}
	}
	clusterErr := k3s.CheckRanges(m.cfg.Network(), m.cfg.Interface, true)
	return "no local network overlaps the tunnel's range or the cluster's", errors.Join(readErr, clusterErr)
}

func (m machineChecks) checkManagers(doctor.Exam) (string, error) {
	return doctor.CheckManagers(m.cfg.Interface, m.cfg.Adopt)
}

func (m machineChecks) checkLink(e doctor.Exam) (string, error) {
	name := m.cfg.Interface
	link, err := wireguard.Inspect(name, netip.Addr{})
	if err != nil {
		return "", err
	}
	if link.Running && link.PublicKey == m.cfg.PublicKey() {
		return fmt.Sprintf("%s is up, MTU %d", name, link.MTU), nil
	}
	if m.cfg.Adopt {
		return "", fault.New(name+" is not up with the key that workers know",
			"run, with the file that was adopted: systemctl restart wg-quick@"+name)
	}
	down := fault.New(name+" is not up with the hub's key", "see: journalctl -u wgjoin-hub")
	return "", e.UnlessCausedBy(down, doctor.Service, doctor.NetworkManager)
}

func (m machineChecks) checkForwarding(doctor.Exam) (string, error) {
	return doctor.CheckForwarding(m.cfg.Interface, m.cfg.Address6.IsValid())
}

func (m machineChecks) checkProxy(doctor.Exam) (string, error) {
	own := m.cfg.Address.Addr().String()
	return doctor.CheckProxy(m.root, host.ServerUnit(m.root), k3s.RoleServer, m.cfg.Addresses(), own)
}

// checkFirewall traces one packet of each kind that the cluster needs through the machine's chains.
func (m machineChecks) checkFirewall(doctor.Exam) (string, error) {
	public, err := m.cfg.Firewall().PublicLinks()
	if err != nil {
		return "", err
	}
	var packets []firewall.Packet
	tcp := firewall.Port{Number: uint16(m.cfg.Port)}
	udp := firewall.Port{UDP: true, Number: uint16(m.cfg.Port)}
	for _, link := range public {
		fromOutside := firewall.Packet{In: link}
		packets = append(packets, fromOutside.ToPorts(tcp, udp)...)
	}
	return doctor.CheckPassage(append(packets, m.clusterPackets()...)...)
}

func (m machineChecks) clusterPackets() []firewall.Packet {
	tunnel := m.cfg.Interface
	own := m.cfg.Address.Addr()
	worker := own.Next()

	fromWorker := firewall.Packet{In: tunnel, From: worker, To: own}
	packets := fromWorker.ToPorts(m.cfg.K3sPorts()...)
	for _, hub := range m.roster.Hubs {
		if !hub.Self {
			fromHub := firewall.Packet{In: tunnel, From: hub.Address, To: own}
			packets = append(packets, fromHub.ToPorts(firewall.EtcdPorts()...)...)
		}
	}
	if !m.agentless {
		packets = append(packets, doctor.FromPods(m.cfg.PodRanges, m.cfg.ServiceRanges, own, m.cfg.API())...)
	}
	relayed := firewall.Packet{In: tunnel, Out: tunnel, From: worker, To: worker.Next()}
	return append(packets, relayed.ToPorts(firewall.VXLAN())...)
}

// settleTime is how long a server may take from its start until its kube-proxy has made the services' rules.
const settleTime = 2 * time.Minute

func (m machineChecks) checkServiceAddress(e doctor.Exam) (string, error) {
	if m.agentless {
		return "", doctor.Skip("this server runs no pods")
	}
	detail, err := doctor.CheckServiceAddress(e, m.cfg.ServiceRanges)
	if age, runs := k3s.Age(k3s.RoleServer); err != nil && runs && age < settleTime {
		const what = "k3s has only just started, and the API's service address does not answer yet"
		err = doctor.Warn(fault.New(what, "run this again in two minutes"))
	}
	return detail, e.UnlessCausedBy(err, doctor.Firewall)
}
