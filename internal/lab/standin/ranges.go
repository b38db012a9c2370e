package standin

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
)

// clusterConfig is the part of k3s's config that the supervisor tells its agents and the lab needs.
type clusterConfig struct {
	ClusterIPRange, ServiceIPRange   *net.IPNet
	ClusterIPRanges, ServiceIPRanges []*net.IPNet
	FlannelBackend                   string
}

// list returns a flag's values, which may be given one by one or with commas.
func (f Flags) list(name string, fallback ...string) (values []string) {
	for _, value := range f[name] {
		values = append(values, strings.Split(value, ",")...)
	}
	if values == nil {
		return fallback
	}
	return values
}

func (f Flags) clusterConfig() clusterConfig {
	ranges := func(name, fallback string) (list []*net.IPNet) {
		for _, text := range f.list(name, fallback) {
			_, network, err := net.ParseCIDR(text)
			check(err)
			list = append(list, network)
		}
		return list
	}
	pods, services := ranges("cluster-cidr", "10.42.0.0/16"), ranges("service-cidr", "10.43.0.0/16")
	return clusterConfig{pods[0], services[0], pods, services, f.last("flannel-backend", "vxlan")}
}

func (a *agent) clusterConfig() (config clusterConfig) {
	check(json.Unmarshal(a.fetch("config"), &config))
	return config
}

func commaList(ranges []*net.IPNet) string {
	var texts []string
	for _, network := range ranges {
		texts = append(texts, network.String())
	}
	return strings.Join(texts, ",")
}

func isIPv6(address string) bool { return strings.Contains(address, ":") }

// checkFamilies fails, as k3s does, unless the node has an address of each family that pods have.
func checkFamilies(pods []*net.IPNet, addresses []string) error {
	for _, network := range pods {
		if !slices.ContainsFunc(addresses, func(a string) bool { return isIPv6(a) == isIPv6(network.String()) }) {
			return fmt.Errorf("cluster-cidr: %v and node-ip: %v, must share the same IP version", pods, addresses)
		}
	}
	return nil
}
