package checks

import (
	"cmp"
	"context"
	"fmt"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

// The checks of k3s, at the server and here.

// meetServer runs the preflight once. The ranges' check cannot wait for the server's, which may wait for it.
func (f *found) meetServer(e doctor.Exam) error {
	f.met.Do(func() {
		ctx, cancel := context.WithTimeout(e, doctor.AnswerLimit*3/2) // A token that is rejected is tried for 2 s.
		defer cancel()
		f.serving = f.Spec
		f.serving.Access.Server, f.cluster, f.preflight = network.Meet(ctx, f.Spec)
	})
	return f.preflight
}

func (f *found) checkServer(e doctor.Exam) (string, error) {
	if f.meetServer(e) == nil || fault.Has(f.preflight, fault.UntrustedServer, fault.TokenRejected) {
		return "k3s answers at " + f.serving.Access.Server.Host, nil
	}
	if !f.echoes { // What passed for a live tunnel may have been the last packet before the VPS was cut off.
		return "", e.Unless(f.preflight, doctor.Firewall, doctor.Hub)
	}
	return "", e.Unless(f.preflight, doctor.Firewall)
}

func (f *found) checkCA(doctor.Exam) (string, error) {
	if fault.Has(f.preflight, fault.UntrustedServer) {
		return "", f.preflight
	}
	return "the server's certificate holds", nil
}

func (f *found) checkToken(doctor.Exam) (string, error) {
	if f.cluster.Registered {
		return "not needed, since the kubelet's certificate is accepted", nil
	}
	if f.preflight != nil && f.Enrols() {
		return "expired; the hub gives a new one when it is needed", nil
	}
	return "accepted", f.preflight
}

func (f *found) checkCertificates(e doctor.Exam) (string, error) {
	if f.Machine.Certificate == nil {
		return "", doctor.Skip("k3s has none yet")
	}
	restart := "wgjoin up"
	if !f.StartK3s {
		restart = "whatever restarts k3s here"
	}
	detail, err := doctor.CheckCertificates(f.Machine.CertExpires, restart)
	return detail, e.Unless(err, doctor.Clock)
}

func (f *found) checkVersion(e doctor.Exam) (string, error) {
	if !f.Machine.HasBinary {
		return "", doctor.Skip("k3s is not installed")
	}
	server := cmp.Or(f.cluster.Version, f.Access.ServerVersion())
	installed, err := k3sinstall.InstalledVersion(e, f.Root.At(f.Machine.Binary))
	if server.String() == "" {
		return "", cmp.Or(err, doctor.Skip("the server does not tell its version to a password"))
	}
	return fmt.Sprintf("k3s %s suits the server's %s", installed, server), cmp.Or(err, installed.CheckSkew(server))
}

func (f *found) checkK3s(e doctor.Exam) (string, error) {
	if k3s.Runs(k3s.RoleAgent) {
		return "the agent runs", nil
	}
	if !f.StartK3s {
		return "", doctor.Skip("k3s does not run, and start-k3s is false")
	}
	stopped := fault.New("the k3s agent does not run", k3s.SeeLog+"\nand start it with: wgjoin up")
	return "", e.Unless(f.lastError(progress.K3s, stopped), doctor.Service, doctor.Version, doctor.ProviderID)
}

// checkPassword asks only what the running k3s has asked already, so it registers nothing.
func (f *found) checkPassword(e doctor.Exam) (string, error) {
	password := f.Machine.Agent.Password().Reveal()
	if password == "" || f.preflight != nil {
		return "not asked for yet", nil
	}
	if err := f.serving.Preflight().CheckPassword(e, f.cluster, password); fault.Lasts(err) {
		return "", err
	}
	return "not rejected", nil
}

func (f *found) checkNode(e doctor.Exam) (string, error) {
	reader := f.serving.NodeReader()
	defer reader.Close()
	node, err := reader.Read(e)
	if err == nil {
		err = k3s.CheckNode(node, f.Access.Link.Address())
	}
	return "Node " + f.Identity.Name + " is Ready", e.Unless(err, doctor.Version, doctor.ProviderID,
		doctor.Certificates)
}

func (f *found) checkProviderID(doctor.Exam) (string, error) {
	if !f.cluster.Registered {
		return "", doctor.Skip("there is no Node yet")
	}
	_, err := f.Identity.Meet(f.cluster.ProviderID)
	return string(f.cluster.ProviderID), err
}

func (f *found) checkFlannel(doctor.Exam) (string, error) {
	return doctor.CheckOverlay(f.Interface,
		"k3s must get its flags from "+host.EnvFile+"; stop it, delete "+k3s.Overlay+", and run: wgjoin up")
}

func (f *found) checkForwarding(e doctor.Exam) (string, error) {
	return doctor.CheckForwarding(f.Interface, e.Need(doctor.Ranges) == nil && f.network.DualStack())
}

func (f *found) checkProxy(e doctor.Exam) (string, error) {
	if err := f.needLease(e); err != nil {
		return "", err
	}
	server := f.Access.Server.Hostname()
	return doctor.CheckProxy(f.Root, systemd.K3sAgent, k3s.RoleAgent, f.Access.Link.Ranges(), server)
}

func (f *found) checkFirewall(e doctor.Exam) (string, error) {
	packet := firewall.Packet{In: f.Interface}
	if f.path.Server.Is4() {
		packet.From, packet.To = f.path.Server, f.Access.Link.Address()
	}
	detail, err := doctor.CheckPassage(packet.ToPorts(firewall.AgentPorts()...)...)
	if err != nil || e.Need(doctor.Ranges) != nil {
		return detail, err
	}
	return doctor.CheckPassage(doctor.FromPods(f.network.Pods, f.network.Services, packet.To, firewall.Kubelet())...)
}

func (f *found) checkServiceAddress(e doctor.Exam) (string, error) {
	return doctor.CheckServiceAddress(e, f.network.Services)
}
