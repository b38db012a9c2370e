package agent

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"os"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const stateVersion = 1

// state is what a node remembers from boot to boot. The zero value is a machine that never tried to join.
type state struct {
	Version int `json:"version"`
	// InstanceID binds the state to an EC2 instance, so that a cloned disk is noticed.
	InstanceID string                `json:"instance-id,omitempty"`
	NodeName   string                `json:"node-name,omitempty"`
	ProviderID k3sinstall.ProviderID `json:"provider-id,omitempty"`
	// NodeUID is set once the Node has been seen Ready.
	NodeUID string `json:"node-uid,omitempty"`

	// These let `status` and `down` work without the settings, and so without IMDS.
	Hub        string     `json:"hub,omitempty"`
	Server     string     `json:"server,omitempty"`
	Interface  string     `json:"interface,omitempty"`
	Address    netip.Addr `json:"address,omitzero"`
	ExternalIP netip.Addr `json:"external-ip,omitzero"`
	DataDir    string     `json:"data-dir,omitempty"`
	StartK3s   bool       `json:"start-k3s"`
	// Downloaded is the k3s binary, if wgjoin put it there.
	Downloaded string `json:"downloaded,omitempty"`
}

func readState(r root) (state, error) {
	s, _, err := disk.ReadVersioned[state](r.at(stateFile), stateVersion,
		"if this disk was not cloned from another machine, delete the file: the node keeps its name and provider ID; if it was, run: wgjoin down")
	return s, err
}

func (s state) save(r root) error {
	s.Version = stateVersion
	return disk.WriteJSON(r.at(stateFile), s)
}

func (s state) agent(r root) k3s.Agent {
	return k3s.Agent{Root: string(r), DataDir: cmp.Or(s.DataDir, k3s.DefaultDataDir)}
}

func (s state) report() report.Node {
	node := report.Node{Name: s.NodeName, ProviderID: string(s.ProviderID), InstanceID: s.InstanceID, Server: s.Server, Hub: s.Hub}
	if s.Address.IsValid() {
		node.Address = s.Address.String()
	}
	if s.ExternalIP.IsValid() {
		node.ExternalIP = s.ExternalIP.String()
	}
	return node
}

// readJSON gives the zero value for a file in /run that is missing or unreadable.
func readJSON[T any](path string) (value T, found bool) {
	data, err := os.ReadFile(path)
	found = err == nil && json.Unmarshal(data, &value) == nil
	return value, found
}

func (j *join) saveState() error {
	j.saveStateAhead()
	return j.awaitSaved()
}

// remembered returns the state as it is with this pass's decisions in it.
func (j *join) remembered() state {
	s := j.state
	s.Version = stateVersion
	if j.config.instance != nil {
		s.InstanceID = j.config.instance.ID
	}
	s.NodeName, s.ProviderID, s.ExternalIP = j.identity.name, j.identity.providerID, j.identity.externalIP
	s.Hub, s.Interface = j.config.hub.address, j.config.link
	if j.access.tunnel != nil {
		s.Server, s.Address = j.access.server.String(), j.access.tunnel.Address()
	}
	s.DataDir, s.StartK3s = j.machine.agent.DataDir, j.config.startK3s
	return s
}
