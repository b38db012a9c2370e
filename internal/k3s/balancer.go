package k3s

import (
	"encoding/json"
	"os"
)

// Balancer is the state that an agent's load balancer has saved. At its next start the agent tries the saved addresses
// too, if it is given the same server URL.
type Balancer struct {
	ServerURL string
	// ServerAddresses are host:port.
	ServerAddresses []string
}

// Balancer returns the saved state. The state is zero if there is none that can be read.
func (a Agent) Balancer() Balancer {
	data, err := os.ReadFile(a.file("etc/k3s-agent-load-balancer.json"))
	if err != nil {
		return Balancer{}
	}
	var saved Balancer
	if err := json.Unmarshal(data, &saved); err != nil {
		return Balancer{}
	}
	return saved
}
