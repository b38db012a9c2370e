package doctor

import (
	"cmp"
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
// pods' and the services' ranges to NO_PROXY. It looks at the k3s that runs, and else at the unit that would start it.
func CheckProxy(root host.Root, unit systemd.Unit, role k3s.Role, tunnel []netip.Prefix, server string) (
	string, error) {
	command, _ := unit.Command(string(root)) // The config check reports a unit that cannot be read.
	hosts, ranges := []string{server}, []string{}
	for _, prefix := range tunnel {
		prefix = prefix.Masked()
		if !prefix.IsSingleIP() {
			hosts = append(hosts, prefix.Addr().Next().Next().String())
		}
		ranges = append(ranges, prefix.String())
	}
	detail := "k3s has none"
	for _, env := range []map[string]string{command.Env, k3s.Environment(role)} {
		either := func(name string) string { return cmp.Or(env[name], env[strings.ToLower(name)]) }
		proxy := cmp.Or(either("HTTPS_PROXY"), either("HTTP_PROXY"))
		if proxy == "" {
			continue
		}
		detail = "NO_PROXY covers the tunnel"
		proxyFor := (&httpproxy.Config{HTTPSProxy: "proxy", NoProxy: either("NO_PROXY")}).ProxyFunc()
		for _, name := range hosts {
			if via, _ := proxyFor(&url.URL{Scheme: "https", Host: net.JoinHostPort(name, "443")}); via != nil {
				return "", &fault.Error{ // The proxy's URL may hold a password.
					What: "k3s's environment has a proxy, and its NO_PROXY does not cover " + name + " on the tunnel",
					Why:  "k3s would ask the proxy for the server or a node, which that cannot reach",
					Fix: fmt.Sprintf("add %s to NO_PROXY in the environment of %s, and restart it",
						strings.Join(ranges, ","), unit),
				}
			}
		}
	}
	return detail, nil
}
