package checks

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// The checks of several hubs. One that cannot be reached is a warning while another can.

// eachLimit is how long each hub gets to answer over TCP. The checks that wait for that need the rest of the time.
const eachLimit = 1500 * time.Millisecond

const seeHubs = "see on another hub: wgjoin hub status; if this one runs, allow its port inbound, for UDP and TCP"

// silentHubs returns a warning for each hub that does not answer through the tunnel, if any does.
func silentHubs(hubs []report.WorkersHub) (warnings []*fault.Error) {
	for _, hub := range hubs {
		if !hub.Answers {
			warnings = append(warnings, &fault.Error{
				Code: fault.NoHub, Fix: seeHubs,
				What: "the hub " + hub.Name + " at " + hub.Endpoint + " does not answer on the tunnel",
			})
		}
	}
	if len(warnings) == len(hubs) { // Then the tunnel is at fault.
		return nil
	}
	return warnings
}

// answeringFirst puts the servers of the hubs that answer before the others.
func answeringFirst(servers []*url.URL, hubs []report.WorkersHub) []*url.URL {
	rank := func(server *url.URL) int {
		if slices.ContainsFunc(hubs, func(h report.WorkersHub) bool {
			return h.Answers && h.Address.String() == server.Hostname()
		}) {
			return 0
		}
		return 1
	}
	return slices.SortedStableFunc(slices.Values(servers), func(a, b *url.URL) int { return rank(a) - rank(b) })
}

// checkHubNames fails only if no hub's name resolves.
func (f *found) checkHubNames(e doctor.Exam) (string, error) {
	ctx, cancel := context.WithTimeout(e, eachLimit)
	defer cancel()
	addresses := slices.Concat(cmp.Or(f.Access.Lease, &protocol.Lease{}).Hubs, f.Hubs)
	details, failures := make([]string, len(addresses)), make([]error, len(addresses))
	var lookups sync.WaitGroup
	for i, address := range addresses {
		name, _, _ := net.SplitHostPort(address)
		lookups.Go(func() { details[i], failures[i] = doctor.CheckNames(ctx, name) })
	}
	lookups.Wait()
	err := cmp.Or(failures...)
	if err != nil && slices.Contains(failures, nil) {
		return "", doctor.Warn(err)
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(details))), "; "), err
}

// askEachHub calls the hubs of the roster in the background, or without one those of the settings. Its result gives
// the verdict on them, and is nil for one hub.
func (f *found) askEachHub(ctx context.Context, enrolment state.Enrolment) func() (string, error) {
	addresses := f.Hubs
	if f.hubs != nil {
		addresses = nil
		for _, hub := range f.hubs {
			addresses = append(addresses, hub.Endpoint)
		}
	}
	if len(addresses) < 2 {
		return nil
	}
	failures := make([]error, len(addresses))
	var calls sync.WaitGroup
	for i, address := range addresses {
		calls.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, eachLimit)
			defer cancel()
			client := protocol.NewClient(address, enrolment.Trusted(), enrolment.Keys)
			defer client.Close()
			_, failures[i] = protocol.StatusRoute.Post(ctx, client, struct{}{})
		})
	}
	return func() (string, error) {
		calls.Wait()
		detail := cmp.Or(strings.Join(settings.Texts(f.hubs), "\n"), strings.Join(addresses, ", ")+" answer over TCP")
		var lacks []string
		for _, silent := range silentHubs(f.hubs) {
			lacks = append(lacks, silent.What)
		}
		for _, err := range failures {
			if err != nil {
				lacks = append(lacks, "over TCP, "+fault.From(err).What)
			}
		}
		if lacks == nil {
			return detail, nil
		}
		return "", doctor.Warn(&fault.Error{
			Code: fault.NoHub, What: strings.Join(lacks, "\n"), Why: strings.Join(settings.Texts(f.hubs), "\n"),
			Fix: seeHubs,
		})
	}
}
