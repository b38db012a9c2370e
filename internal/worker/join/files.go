package join

import (
	"context"
	"net"
	"net/netip"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/credprovider"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// saveState writes the Spec's decisions, and change, into node.json.
func saveState(s spec.Spec, change func(*state.Node)) error {
	saved, err := state.ReadNode(s.Root)
	change(&saved)
	if err != nil {
		return err
	}
	return disk.WriteJSON(s.Root.At(host.NodeState), s.Remember(saved))
}

// envChanges saves the state before the env, so that no identity is in use that a later boot would not know.
func envChanges(s spec.Spec) (changes []plan.Change, _ error) {
	data, err := s.Env().Render()
	write := plan.Write(s.Root.At(host.EnvFile), data, 0o600)
	saved, _ := state.ReadNode(s.Root) // saveState reports one that cannot be read.
	marks := saved.ChangedMarks
	if len(write) > 0 {
		marks = s.ChangedMarks(marks)
	}
	if saved != s.Remember(saved) || marks != saved.ChangedMarks {
		changes = plan.Do("write "+s.Root.At(host.NodeState),
			func(context.Context) error { return saveState(s, func(n *state.Node) { n.ChangedMarks = marks }) })
	}
	return append(changes, write...), err
}

func writeEnv(ctx context.Context, s spec.Spec, sink progress.Sink) error {
	changes, err := envChanges(s)
	if err != nil {
		return err
	}
	return plan.Apply(ctx, changes, sink)
}

// rememberEndpoint saves the address at which the server's peer has answered, if that peer has a name.
func rememberEndpoint(s spec.Spec, path network.Path, sink progress.Sink) {
	name, _, _ := net.SplitHostPort(s.Access.Link.PeerFor(path.Server).Endpoint)
	good := resolve.LastGood{Host: name, Address: path.Endpoint.Addr()}
	_, err := netip.ParseAddr(name)
	if err == nil || name == "" || good == s.Saved.LastGood {
		return
	}
	if err := saveState(s, func(n *state.Node) { n.LastGood = good }); err != nil {
		sink.Warn("cannot save the address of %s, for a boot without DNS: %v", name, err)
	}
}

// ECRWiring returns what the kubelet should know of ECR.
func ECRWiring(s spec.Spec) credprovider.Wiring {
	wiring := credprovider.Wiring{Root: s.Root, IMDSEndpoint: s.IMDSEndpoint, Flags: s.OperatorsFlags()}
	if s.ECR {
		wiring.Registries = s.Instance.Registries
	}
	return wiring
}
