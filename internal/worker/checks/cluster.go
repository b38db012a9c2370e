package checks

import (
	"cmp"
	"context"
	"fmt"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// clusterChecks look at what the k3s server says of this machine.
type clusterChecks struct {
	*worker
	tunnel *tunnelChecks
	server *serverVerdict
}

func (c *clusterChecks) checkServer(e doctor.Exam) (string, error) {
	err := c.server.ask(e)
	if err == nil || fault.Has(err, fault.UntrustedServer, fault.TokenRejected) {
		return "k3s answers at " + c.server.cluster.Server.Host, nil
	}
	if !c.tunnel.echoes { // What passed for a live tunnel may have been the last packet before the VPS was cut off.
		return "", e.UnlessCausedBy(err, doctor.Firewall, doctor.Hub)
	}
	return "", e.UnlessCausedBy(err, doctor.Firewall)
}

func (c *clusterChecks) checkCA(doctor.Exam) (string, error) {
	if fault.Has(c.server.err, fault.UntrustedServer) {
		return "", c.server.err
	}
	return "the server's certificate holds", nil
}

func (c *clusterChecks) checkToken(doctor.Exam) (string, error) {
	if c.server.cluster.Registered {
		return "not needed, since the kubelet's certificate is accepted", nil
	}
	if c.server.err != nil && c.spec.Enrols() {
		return "expired; the hub gives a new one when it is needed", nil
	}
	return "accepted", c.server.err
}

func (c *clusterChecks) checkVersion(e doctor.Exam) (string, error) {
	if !c.spec.Machine.HasBinary {
		return "", doctor.Skip("k3s is not installed")
	}
	installed, err := k3sinstall.InstalledVersion(e, c.root.At(c.spec.Machine.Binary))
	if err != nil {
		return "", err
	}
	server := cmp.Or(c.server.cluster.Version, c.access.ServerVersion())
	if server.String() == "" {
		return "", doctor.Skip("the server does not tell its version to a password")
	}
	return fmt.Sprintf("k3s %s suits the server's %s", installed, server), installed.CheckSkew(server)
}

// checkPassword asks only what the running k3s has asked already, so it registers nothing.
func (c *clusterChecks) checkPassword(e doctor.Exam) (string, error) {
	password := c.spec.Machine.Agent.Password().Reveal()
	if password == "" || c.server.err != nil {
		return "not asked for yet", nil
	}
	if err := c.server.checks().CheckPassword(e, c.server.cluster.Cluster, password); fault.Lasts(err) {
		return "", err
	}
	return "not rejected", nil
}

func (c *clusterChecks) checkNode(e doctor.Exam) (string, error) {
	if err := c.readNode(e); err != nil {
		return "", e.UnlessCausedBy(err, doctor.Version, doctor.ProviderID, doctor.Certificates)
	}
	return "Node " + c.spec.Identity.Name + " is Ready", nil
}

func (c *clusterChecks) readNode(ctx context.Context) error {
	reader := c.spec.NodeReader(c.access, c.server.cluster.Server)
	defer reader.Close()

	node, err := reader.Read(ctx)
	if err != nil {
		return err
	}
	return k3s.CheckNode(node, c.access.Link.Address())
}

func (c *clusterChecks) checkProviderID(doctor.Exam) (string, error) {
	cluster := c.server.cluster
	if !cluster.Registered {
		return "", doctor.Skip("there is no Node yet")
	}
	_, err := c.spec.Identity.Reconcile(cluster.ProviderID)
	return string(cluster.ProviderID), err
}
