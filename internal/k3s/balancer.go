package k3s

import (
	"encoding/json"
	"os"
)

// Balancer is what an agent has saved of the servers. It uses them at its next start too, if its server is the same.
type Balancer struct {
	ServerURL string
	// ServerAddresses are host:port.
	ServerAddresses []string
}

// Balancer is zero if k3s has saved none that can be read.
func (a Agent) Balancer() (saved Balancer) {
	data, _ := os.ReadFile(a.file("etc/k3s-agent-load-balancer.json"))
	if json.Unmarshal(data, &saved) != nil {
		return Balancer{}
	}
	return saved
}
