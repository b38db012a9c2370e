package agent

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
)

// nodeReader reads our own Node with the kubelet's certificate, which k3s replaces at each start.
type nodeReader struct {
	agent  k3s.Agent
	server *url.URL
	name   string
	client *kube.Client
}

var (
	errNoCertificate = &fault.Error{What: "k3s has no kubelet certificate from the server yet", Fix: seeK3sLog}
	errNoNode        = &fault.Error{What: "there is no Node of this name", Fix: seeK3sLog}
)

func (j *join) nodeReader() nodeReader {
	return nodeReader{agent: j.machine.agent, server: j.access.server, name: j.identity.name}
}

func (s state) nodeReader(r root, server *url.URL) nodeReader {
	return nodeReader{agent: s.agent(r), server: server, name: s.NodeName}
}

func (r *nodeReader) connect() error {
	if r.client != nil {
		return nil
	}
	certificate, name := r.agent.Certificate()
	bundle, err := r.agent.ServerCA()
	client := kube.New(r.server, kube.Credentials{Certificate: certificate})
	if name != r.name || errors.Join(err, client.Trust(bundle)) != nil {
		return errNoCertificate
	}
	r.client = client
	return nil
}

func (r *nodeReader) read(ctx context.Context) (*kube.Node, error) {
	if err := r.connect(); err != nil {
		return nil, err
	}
	node, err := r.client.Node(ctx, r.name)
	if err != nil {
		r.close()
		return nil, &fault.Error{What: "cannot read Node " + r.name, Why: err.Error(), Fix: "check the tunnel, and on the server: journalctl -u k3s"}
	}
	if node == nil {
		return nil, fmt.Errorf("%s: %w", r.name, errNoNode)
	}
	return node, nil
}

func (r *nodeReader) close() {
	if r.client != nil {
		r.client.Close()
		r.client = nil
	}
}
