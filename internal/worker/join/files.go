package join

import (
	"context"
	"net"
	"net/netip"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/credprovider"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// saveNode writes the agent's decisions, and change, into node.json.
func saveNode(root host.Root, agent spec.AgentConfig, change func(*state.Node)) error {
	return state.UpdateNode(root, func(node *state.Node) {
		change(node)
		*node = agent.Remember(*node)
	})
}

// envChanges saves node.json before the env, so that no identity is in use that a later boot would not know.
func envChanges(s spec.Spec, agent spec.AgentConfig) ([]plan.Change, error) {
	data, err := agent.Env().Render()
	if err != nil {
		return nil, err
	}
	writeEnv := plan.Write(s.Root.At(host.EnvFile), data, 0o600)

	saved, _ := state.ReadNode(s.Root) // A file that cannot be read counts as changed, and saveNode reports it.
	pending := saved.PendingLabels
	if len(writeEnv) > 0 {
		pending = s.NodeLabels().Pending(pending)
	}
	if saved == agent.Remember(saved) && pending == saved.PendingLabels {
		return writeEnv, nil
	}

	writeNode := plan.Do("write "+s.Root.At(host.NodeState), func(context.Context) error {
		return saveNode(s.Root, agent, func(node *state.Node) { node.PendingLabels = pending })
	})
	return append(writeNode, writeEnv...), nil
}

func writeEnv(ctx context.Context, s spec.Spec, agent spec.AgentConfig, sink progress.Sink) error {
	changes, err := envChanges(s, agent)
	if err != nil {
		return err
	}
	return plan.Apply(ctx, changes, sink)
}

// rememberEndpoint saves the address at which the server's peer has answered, if that peer has a name.
func rememberEndpoint(result Result, sink progress.Sink) {
	name, _, err := net.SplitHostPort(result.Access.Link.PeerFor(result.Path.Server).Endpoint)
	if err != nil { // The peer has no endpoint.
		return
	}
	if _, err := netip.ParseAddr(name); err == nil {
		return
	}
	good := resolve.LastGood{Host: name, Address: result.Path.Endpoint.Addr()}
	if good == result.Spec.Saved.LastGood {
		return
	}

	if err := saveNode(result.Spec.Root, result.agent(), func(node *state.Node) { node.LastGood = good }); err != nil {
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
