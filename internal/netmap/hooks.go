package netmap

import (
	"cmp"
	"net/netip"
	"regexp"
	"strings"
)

// wgjoin runs no hooks. It looks at those that bring a link up, for the few things that the link cannot do without.
var (
	hookBreak = regexp.MustCompile(`;|&&|\|\|`)
	keyHook   = regexp.MustCompile(`\bwg\s+set\b.*\s(private|preshared)-key\b`)
	routeHook = regexp.MustCompile(`^(?:\S*/)?ip\s+(?:-[46]\s+)?r[a-z]*\s+(?:add|replace)\s+(\S+)\s+` +
		`(?:via\s+\S+\s+)?dev\s+(?:%i|wg\S*)(?:\s+(?:src|metric|scope|proto)\s+\S+)*$`)
)

// hooks is what the PreUp and PostUp lines would do.
type hooks struct {
	// These name the hook that loads such a key.
	privateKey, presharedKey string
	routes                   []netip.Prefix
}

// read takes a line, and reports whether wgjoin does all that it says.
func (h *hooks) read(name, commands string) (done bool) {
	done = name == "PreUp" || name == "PostUp"
	if !done {
		return false
	}
	for _, command := range hookBreak.Split(commands, -1) {
		command = strings.TrimSpace(command)
		route := routeHook.FindStringSubmatch(command)
		if route != nil && len(h.routes) < maxAllowedIPs {
			if prefix, err := parsePrefix(route[1]); err == nil {
				h.routes = append(h.routes, prefix.Masked())
				continue
			}
		}
		done = done && command == ""
		if !keyHook.MatchString(command) {
			continue
		}
		if strings.Contains(command, "private-key") {
			h.privateKey = name
		} else {
			h.presharedKey = name
		}
	}
	return done
}

// apply gives m the routes that it would not have otherwise.
func (h *hooks) apply(m *NetMap) {
	m.HookKey = cmp.Or(h.privateKey, h.presharedKey)
	covered := prefixSet{}
	for _, address := range m.Addresses {
		covered[address.Masked()] = true
	}
	for _, route := range m.Routes() {
		covered[route.To] = covered[route.To] || route.Table == mainTable
	}
	for _, prefix := range h.routes {
		if _, found := covered.covering(prefix); !found {
			covered[prefix], m.HookRoutes = true, append(m.HookRoutes, prefix)
		}
	}
}
