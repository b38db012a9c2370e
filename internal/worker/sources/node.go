package sources

import (
	"net/url"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// NodeReader returns a reader of the saved Node, for a command that has no settings. It asks the server of any hub.
func NodeReader(root host.Root, saved state.Node) (*k3s.NodeReader, error) {
	servers, err := savedServers(root, saved)
	if err != nil {
		return nil, err
	}
	return &k3s.NodeReader{Agent: saved.Agent(root), Servers: servers, Name: saved.Name}, nil
}

func savedServers(root host.Root, saved state.Node) ([]*url.URL, error) {
	// Without a lease that can be read, the server in node.json is still worth asking.
	enrolment, _ := state.ReadEnrolment(root)
	if saved.Hub == "" || enrolment.Lease == nil {
		server, err := url.Parse(saved.Server)
		return []*url.URL{server}, err
	}

	// k3s may have been left with the server of a hub that is gone, so the lease decides.
	servers, err := spec.ServersOf(enrolment.Lease)
	return spec.Preferring(servers, saved.Server), err
}
