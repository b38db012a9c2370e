package agent

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// The checks of k3s, at the server and here.

func (p *patient) checkServer(ctx context.Context, e *doctor.Exam) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, doctor.AnswerLimit+doctor.AnswerLimit/2) // A token that is rejected is tried for 2 s.
	defer cancel()
	if p.cluster, p.preflighted = p.preflight().Run(ctx); p.preflighted != nil && fault.From(p.preflighted).Code == "" {
		causes := []report.CheckID{doctor.Firewall}
		if !p.echoes { // What passed for a live tunnel may have been the last packet before the VPS was cut off.
			causes = append(causes, doctor.Hub)
		}
		return "", e.Unless(p.preflighted, causes...)
	}
	return "k3s answers at " + p.access.server.Host, nil
}

func (p *patient) preflightFault(code fault.Code) error {
	if p.preflighted != nil && fault.From(p.preflighted).Code == code {
		return p.preflighted
	}
	return nil
}

func (p *patient) checkCA(context.Context, *doctor.Exam) (string, error) {
	return "the server's certificate holds", p.preflightFault(fault.UntrustedServer)
}

func (p *patient) checkToken(context.Context, *doctor.Exam) (string, error) {
	err := p.preflightFault(fault.TokenRejected)
	switch {
	case p.cluster.Registered:
		return "not needed, since the kubelet's certificate is accepted", nil
	case err != nil && p.config.enrols():
		return "expired; the hub gives a new one when it is needed", nil
	}
	return "accepted", err
}

func (p *patient) checkVersion(ctx context.Context, _ *doctor.Exam) (string, error) {
	server := p.serverVersion()
	if !p.machine.hasBinary {
		return "", doctor.Skip("k3s is not installed")
	}
	installed, err := k3sinstall.InstalledVersion(ctx, p.root.at(p.machine.binary))
	if err != nil {
		return "", err
	}
	if server == (k3sinstall.Version{}) {
		return "", doctor.Skip("the server does not tell its version to a password")
	}
	return fmt.Sprintf("k3s %s suits the server's %s", installed, server), installed.CheckSkew(server)
}

func (p *patient) checkK3s(_ context.Context, e *doctor.Exam) (string, error) {
	switch {
	case k3s.AgentRuns():
		return "the agent runs", nil
	case !p.config.startK3s:
		return "", doctor.Skip("k3s does not run, and start-k3s is false")
	}
	err := p.lastError(progress.K3s)
	if err == nil {
		err = &fault.Error{What: "the k3s agent does not run", Fix: seeK3sLog + "\nand start it with: wgjoin up"}
	}
	return "", e.Unless(err, doctor.Service, doctor.Version, doctor.ProviderID)
}

// checkPassword asks only what the running k3s has asked already, so it registers nothing.
func (p *patient) checkPassword(ctx context.Context, _ *doctor.Exam) (string, error) {
	password := p.machine.agent.Password().Reveal()
	if password == "" || p.preflighted != nil {
		return "not asked for yet", nil
	}
	if err := p.preflight().CheckPassword(ctx, p.cluster, password); err != nil && fault.From(err).Kind == fault.Final {
		return "", err
	}
	return "not rejected", nil
}

func (p *patient) checkNode(ctx context.Context, e *doctor.Exam) (string, error) {
	reader := p.nodeReader()
	defer reader.close()
	node, err := reader.read(ctx)
	if err == nil {
		err = judgeNode(node, p.identity.name, p.access.tunnel.Address())
	}
	if err != nil {
		return "", e.Unless(err, doctor.Version, doctor.ProviderID)
	}
	return "Node " + node.Name + " is Ready", nil
}

func (p *patient) checkProviderID(context.Context, *doctor.Exam) (string, error) {
	if !p.cluster.Registered {
		return "", doctor.Skip("there is no Node yet")
	}
	id := p.identity
	return string(p.cluster.ProviderID), id.meet(p.cluster.ProviderID)
}

func (p *patient) checkFlannel(context.Context, *doctor.Exam) (string, error) {
	return doctor.CheckOverlay(p.config.link, "k3s must get its flags from "+envFile+"; stop it, delete "+k3s.Overlay+", and run: wgjoin up")
}

func (p *patient) checkForwarding(context.Context, *doctor.Exam) (string, error) {
	return doctor.CheckForwarding(p.config.link)
}

func (p *patient) checkFirewall(context.Context, *doctor.Exam) (string, error) {
	var from, to netip.Addr
	if p.serverIP.Is4() {
		from, to = p.serverIP, p.access.tunnel.Address()
	}
	var packets []firewall.Packet
	for _, port := range firewall.AgentPorts() {
		packets = append(packets, firewall.Packet{In: p.config.link, From: from, To: to, Port: port})
	}
	return doctor.CheckPassage(packets...)
}

func (p *patient) checkServiceAddress(ctx context.Context, _ *doctor.Exam) (string, error) {
	return doctor.CheckServiceAddress(ctx, p.services)
}
