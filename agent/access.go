package agent

import (
	"net/url"

	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/wireguard"
)

// access is the way into a cluster.
type access struct {
	tunnel *wireguard.Config
	server *url.URL
	token  k3sinstall.Token
}

// nodeIP returns the node's address on the tunnel. Only a dry run asks before the hub has leased one.
func (a access) nodeIP() string {
	if a.tunnel == nil {
		return "LEASED-ADDRESS"
	}
	return a.tunnel.Address().String()
}

func (a access) serverURL() string {
	if a.server == nil {
		return "https://HUB-ADDRESS:6443"
	}
	return a.server.String()
}
