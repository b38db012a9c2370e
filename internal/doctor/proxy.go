package doctor

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/systemd"
)

// CheckProxy fails if k3s would send requests for the server or the other nodes to a proxy. k3s itself adds only the
// pods' and the services' ranges to NO_PROXY. The check looks at the unit that starts k3s, and at the k3s that runs.
func CheckProxy(
	root host.Root, unit systemd.Unit, role k3s.Role, tunnel []netip.Prefix, server string,
) (string, error) {
	command, _ := unit.Command(string(root)) // The config check reports a unit that cannot be read.

	detail := "k3s has none"
	for _, env := range []environment{command.Env, k3s.Environment(role)} {
		if !env.hasProxy() {
			continue
		}
		for _, target := range sampleHosts(server, tunnel) {
			if !env.bypassesProxy(target) {
				return "", proxyFault(target, tunnel, unit)
			}
		}
		detail = "NO_PROXY covers the tunnel"
	}
	return detail, nil
}

// sampleHosts returns the server, and from each of the tunnel's ranges the first address that a worker can have.
func sampleHosts(server string, tunnel []netip.Prefix) []string {
	hosts := []string{server}
	for _, prefix := range tunnel {
		if !prefix.IsSingleIP() {
			hub := prefix.Masked().Addr().Next()
			hosts = append(hosts, hub.Next().String())
		}
	}
	return hosts
}

// proxyFault does not name the proxy, since a proxy's URL may hold a password.
func proxyFault(target string, tunnel []netip.Prefix, unit systemd.Unit) error {
	var ranges []string
	for _, prefix := range tunnel {
		ranges = append(ranges, prefix.Masked().String())
	}
	return &fault.Error{
		What: "k3s's environment has a proxy, and its NO_PROXY does not cover " + target + " on the tunnel",
		Why:  "k3s would ask the proxy for the server or a node, which that cannot reach",
		Fix: fmt.Sprintf("add %s to NO_PROXY in the environment of %s, and restart it",
			strings.Join(ranges, ","), unit),
	}
}

// environment is the variables of a process.
type environment map[string]string

// get returns a proxy variable, which Go's HTTP client reads in upper case or else in lower case.
func (e environment) get(name string) string {
	if value := e[name]; value != "" {
		return value
	}
	return e[strings.ToLower(name)]
}

func (e environment) hasProxy() bool {
	return e.get("HTTPS_PROXY") != "" || e.get("HTTP_PROXY") != ""
}

// bypassesProxy reports whether NO_PROXY covers a host.
func (e environment) bypassesProxy(hostname string) bool {
	config := httpproxy.Config{HTTPSProxy: "proxy", NoProxy: e.get("NO_PROXY")}
	proxy, _ := config.ProxyFunc()(&url.URL{Scheme: "https", Host: net.JoinHostPort(hostname, "443")})
	return proxy == nil
}
