package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/netip"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// Ranges returns the ranges of the pods and the services, as k3s's supervisor tells its agents.
func (c *Client) Ranges(ctx context.Context) (pods, services []netip.Prefix, err error) {
	body, err := c.Get(ctx, "/v1-k3s/config", nil)
	var config struct{ ClusterIPRange, ServiceIPRange net.IPNet }
	if err == nil {
		err = json.Unmarshal(body, &config)
	}
	if err != nil || config.ClusterIPRange.IP == nil || config.ServiceIPRange.IP == nil {
		return nil, nil, cmp.Or(err, errors.New("k3s does not tell its ranges"))
	}
	pods = []netip.Prefix{netdump.Prefix(&config.ClusterIPRange)}
	return pods, []netip.Prefix{netdump.Prefix(&config.ServiceIPRange)}, nil
}

// GitVersion returns the server's version, such as v1.34.3+k3s1.
func (c *Client) GitVersion(ctx context.Context) (string, error) {
	body, err := c.Get(ctx, "/version", nil)
	if err != nil {
		return "", err
	}
	var version struct{ GitVersion string }
	err = json.Unmarshal(body, &version)
	return version.GitVersion, err
}

// Ready fails unless the API server and its datastore work.
func (c *Client) Ready(ctx context.Context) error {
	_, err := c.Get(ctx, "/readyz", nil)
	return err
}
