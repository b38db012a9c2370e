package join

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/health"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

const (
	// verifyLimit is how long one attempt waits for its Node. k3s may first have images to import.
	verifyLimit = 3 * time.Minute
	// lookAround is how often systemd is asked why a Node is not there yet.
	// It has the rest of the boot to run, and most joins answer the question by succeeding.
	lookAround = 2 * time.Second
	// stallLimit is how long k3s gets to fetch a certificate before its password is tried, which costs the server.
	stallLimit = 10 * time.Second
)

var errStranded = fault.New("k3s has a certificate and no Node, which it cannot mend itself", "")

var errLostServer = fault.New("the only server that k3s knows has stopped answering, so it is given another", "")

// verify waits until the Node is Ready. It returns the identity, which may have given way to the Node's provider ID.
func verify(ctx context.Context, s spec.Spec, cluster k3sinstall.Cluster, units *host.Systemd, sink progress.Sink) (
	spec.Identity, error) {
	limited, cancel := context.WithTimeout(ctx, verifyLimit)
	defer cancel()
	reader := s.NodeReader()
	defer reader.Close()
	var (
		node     *kube.Node
		startup  host.Startup
		repeats  progress.Repeats
		absence  health.Absence
		password = passwordProbe{after: time.Now().Add(stallLimit)}
	)
	lookedAt, backoff := time.Now(), retry.Backoff{First: 50 * time.Millisecond, Max: 500 * time.Millisecond}
	err := backoff.Until(limited, func() (_ bool, lack error) {
		node, s.Identity, lack = checkNode(limited, s, reader)
		absent := errors.Is(lack, k3s.ErrNoNode)
		if absence.Lasts(node != nil, absent && !k3s.ImportsImages(), time.Now()) {
			return true, errStranded
		}
		if due := time.Since(lookedAt) >= lookAround; due || lack == nil || fault.Lasts(lack) {
			if lack != nil && due && lostServer(limited, s) {
				return true, errLostServer
			}
			lookedAt, lack = time.Now(), checkUnit(limited, units, &startup, lack)
			if lack != nil && !fault.Lasts(lack) {
				lack = cmp.Or(password.check(limited, s, cluster), lack)
			}
		}
		if lack == nil || fault.Lasts(lack) {
			return true, lack
		}
		repeats.Trouble(limited, lack, func(string) { sink.Waiting(lack) })
		return false, lack
	})
	if err == nil {
		err = saveState(s, func(n *state.Node) { n.UID = node.UID })
	}
	if err == nil {
		err = writeEnv(ctx, s, sink)
	}
	if err == nil && node.ExternalIP != "" {
		dropExternalIP(ctx, s, sink)
	}
	return s.Identity, done(sink, "Node "+s.Identity.Name+" is Ready", err)
}

// lostServer reports whether k3s's server is gone while another is there, and k3s has yet to learn of any other.
func lostServer(ctx context.Context, s spec.Spec) bool {
	if s.Access.Hubs() == nil {
		return false
	}
	s.Machine.EnvServer, s.Machine.Balancer = s.K3sServer(), s.Machine.Agent.Balancer()
	kept := s.At(network.Reach(ctx, s.Access.Servers())).Abandons()
	if kept == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, keptLimit)
	defer cancel()
	_, _, err := kube.CACerts(ctx, kept)
	return err != nil
}

// passwordProbe asks the server whether it rejects the node password, which k3s itself would only retry for ever.
type passwordProbe struct {
	after    time.Time
	accepted bool
}

// check asks only once the join has stalled with no new certificate, and until it has an answer.
func (p *passwordProbe) check(ctx context.Context, s spec.Spec, cluster k3sinstall.Cluster) error {
	if p.accepted || time.Now().Before(p.after) {
		return nil
	}
	password := s.Machine.Agent.Password().Reveal()
	now, _ := s.Machine.Agent.Certificate()
	fresh := now != nil && (s.Machine.Certificate == nil || !now.Leaf.Equal(s.Machine.Certificate.Leaf))
	if password == "" || fresh {
		return nil
	}
	err := s.Preflight().CheckPassword(ctx, cluster, password)
	p.accepted, p.after = err == nil, time.Now().Add(stallLimit)
	if fault.Lasts(err) {
		return err
	}
	return nil
}

func checkNode(ctx context.Context, s spec.Spec, reader *k3s.NodeReader) (*kube.Node, spec.Identity, error) {
	node, err := reader.Read(ctx)
	if err == nil && (node.ProviderID != "" || !node.Uninitialized) { // The cloud controller may yet fill it in.
		s.Identity, err = s.Identity.Meet(k3sinstall.ProviderID(node.ProviderID))
	}
	if err == nil {
		err = k3s.CheckNode(node, s.Access.Link.Address())
	}
	return node, s.Identity, err
}

// checkUnit returns what is wrong with k3s's unit, which explains more than what the Node lacks, and else that.
func checkUnit(ctx context.Context, units *host.Systemd, startup *host.Startup, lack error) error {
	unit, err := units.State(ctx, systemd.K3sAgent)
	if err != nil {
		return err
	}
	crashing, stopped := startup.Judge(unit)
	switch {
	case crashing:
		const why = "most often it refuses a k3s-arg or kubelet-arg"
		return &fault.Error{Kind: fault.Final, What: "k3s keeps exiting", Why: why, Fix: k3s.SeeLog}
	case stopped:
		return fault.Refusal("", "k3s-agent.service is "+unit.Active, k3s.SeeLog)
	case lack == nil && unit.Active != "active":
		return fault.New("k3s has not finished starting", k3s.SeeLog)
	}
	return lack
}
