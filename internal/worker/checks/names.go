package checks

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// names are the DNS names on which a join rests. An IP address may stand in for a name.
type names struct {
	// Of each list in needed, one name must resolve.
	needed [][]string
	// others are names that the join can do without.
	others []string
}

func (c *hubChecks) checkDNS(e doctor.Exam) (string, error) {
	if c.spec.Enrols() {
		return enrolledNames(c.spec.Hubs, c.spec.Enrolment).check(e, doctor.CheckNames)
	}
	return staticNames(c.spec.Static).check(e, doctor.CheckNames)
}

// enrolledNames needs a hub of the lease, since those are asked first. It needs a hub of the settings only if no lease
// stands for them.
func enrolledNames(named []string, saved state.Enrolment) names {
	if saved.Lease == nil {
		return names{needed: [][]string{hostsOf(named)}}
	}
	leased := hostsOf(saved.Lease.AllHubs().Endpoints())
	if !saved.IsWith(named) {
		return names{needed: [][]string{hostsOf(named), leased}}
	}
	return names{needed: [][]string{leased}, others: hostsOf(named)}
}

// staticNames needs the server's name, and that of each peer which may lead to the server.
func staticNames(static spec.Static) names {
	found := names{needed: [][]string{{static.Server.Hostname()}}}
	server, err := netip.ParseAddr(static.Server.Hostname())
	serverHasName := err != nil
	for _, peer := range static.Link.Peers {
		hosts := hostsOf([]string{peer.Endpoint})
		if len(hosts) == 0 {
			continue
		}
		if serverHasName || peer.Reaches(server) {
			found.needed = append(found.needed, hosts)
		} else {
			found.others = append(found.others, hosts...)
		}
	}
	return found
}

func hostsOf(addresses []string) []string {
	var hosts []string
	for _, address := range addresses {
		if host, _, err := net.SplitHostPort(address); err == nil {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// lookupFunc is the type of doctor.CheckNames.
type lookupFunc func(ctx context.Context, hosts ...string) (detail string, err error)

// check fails if no name of some needed list resolves, and warns of any other name that does not.
func (n names) check(ctx context.Context, lookUp lookupFunc) (string, error) {
	all := slices.Concat(slices.Concat(n.needed...), n.others)
	all = slices.Compact(slices.Sorted(slices.Values(all)))
	details, failures := n.lookUpAll(ctx, all, lookUp)

	for _, alternatives := range n.needed {
		if len(alternatives) > 0 && !anyResolved(alternatives, details) {
			return "", failures[alternatives[0]]
		}
	}
	var lines []string
	for _, name := range all {
		if err := failures[name]; err != nil {
			return "", doctor.Warn(err)
		}
		if _, err := netip.ParseAddr(name); err != nil {
			lines = append(lines, details[name])
		}
	}
	if len(lines) == 0 { // There are only addresses, each of which says that no name needs DNS.
		return lookUp(ctx)
	}
	return strings.Join(lines, "; "), nil
}

// lookUpAll asks for all names at once. A name that the join can do without gets only eachLimit, once the needed names
// have resolved: the checks that wait for this one need the rest of the time.
func (n names) lookUpAll(ctx context.Context, all []string, lookUp lookupFunc) (map[string]string, map[string]error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	spareUntil := time.Now().Add(eachLimit)

	var mu sync.Mutex
	details := map[string]string{}
	failures := map[string]error{}
	var lookups sync.WaitGroup
	for _, name := range all {
		lookups.Go(func() {
			detail, err := lookUp(ctx, name)

			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures[name] = err
				return
			}
			details[name] = detail
			if n.areMet(details) {
				time.AfterFunc(time.Until(spareUntil), cancel)
			}
		})
	}
	lookups.Wait()
	return details, failures
}

func (n names) areMet(resolved map[string]string) bool {
	for _, alternatives := range n.needed {
		if !anyResolved(alternatives, resolved) {
			return false
		}
	}
	return true
}

func anyResolved(alternatives []string, resolved map[string]string) bool {
	for _, name := range alternatives {
		if _, found := resolved[name]; found {
			return true
		}
	}
	return false
}
