package netmap

import (
	"net/netip"
	"regexp"
	"strings"
)

// wgjoin runs no hooks. It reads the hooks that bring a link up, for the few things that the link cannot do without.
var (
	commandSeparator = regexp.MustCompile(`;|&&|\|\|`)
	keyHook          = regexp.MustCompile(`\bwg\s+set\b.*\s(private|preshared)-key\b`)
	routeHook        = regexp.MustCompile(`^(?:\S*/)?ip\s+(?:-[46]\s+)?r[a-z]*\s+(?:add|replace)\s+(\S+)\s+` +
		`(?:via\s+\S+\s+)?dev\s+(?:%i|wg\S*)(?:\s+(?:src|metric|scope|proto)\s+\S+)*$`)
)

// hooks is what the PreUp and PostUp lines would do.
type hooks struct {
	// privateKeyHook and presharedKeyHook name the hook that loads such a key, if one does.
	privateKeyHook   string
	presharedKeyHook string
	routes           []netip.Prefix
}

// read takes the value of a PreUp or PostUp line, and reports whether wgjoin does all that the line says.
func (h *hooks) read(name, commands string) (covered bool) {
	covered = true
	for _, command := range commandSeparator.Split(commands, -1) {
		command = strings.TrimSpace(command)
		if command == "" || h.readRoute(command) {
			continue
		}

		covered = false
		if !keyHook.MatchString(command) {
			continue
		}
		if strings.Contains(command, "private-key") {
			h.privateKeyHook = name
		} else {
			h.presharedKeyHook = name
		}
	}
	return covered
}

// readRoute reports whether the command adds a route that wgjoin will make.
func (h *hooks) readRoute(command string) bool {
	match := routeHook.FindStringSubmatch(command)
	if match == nil || len(h.routes) >= maxAllowedIPs {
		return false
	}
	prefix, err := parsePrefix(match[1])
	if err != nil {
		return false
	}
	h.routes = append(h.routes, prefix.Masked())
	return true
}

// applyTo notes the hook that loads a key, and gives m the routes that it would not have otherwise.
func (h *hooks) applyTo(m *NetMap) {
	m.HookKey = h.privateKeyHook
	if m.HookKey == "" {
		m.HookKey = h.presharedKeyHook
	}

	covered := m.mainRanges()
	for _, prefix := range h.routes {
		if !covered.covers(prefix) {
			covered.add(prefix)
			m.HookRoutes = append(m.HookRoutes, prefix)
		}
	}
}
