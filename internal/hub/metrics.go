package hub

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// admission is what a lease was granted for.
type admission string

const (
	byRole   admission = "role"
	byInvite admission = "invite"
	byKey    admission = "return"
)

// counts are since the hub's start. Every known label begins at 0, so that its first event shows as a rate.
type counts struct {
	joins    map[admission]int
	refusals map[fault.Code]int
	removals map[cause]int
	joinTime histogram
}

func newCounts() counts {
	return counts{
		joins: zeroes(byRole, byInvite, byKey),
		refusals: zeroes(protocol.BadRequest, protocol.UnknownKey, protocol.BadInvite, protocol.BadProof, protocol.RoleRefused, protocol.WrongIdentity,
			protocol.NameTaken, protocol.KeyTaken, protocol.InstanceAlive, protocol.Removed, protocol.PoolFull, protocol.SlowDown, protocol.Unavailable),
		removals: zeroes(afterNotice, reaped, expired, saidGoodbye, byOperator, replaced),
	}
}

func zeroes[K comparable](keys ...K) map[K]int {
	all := map[K]int{}
	for _, key := range keys {
		all[key] = 0
	}
	return all
}

var joinBounds = [...]float64{1, 2, 5, 10, 20, 30, 60, 120, 300, 900}

type histogram struct {
	within [len(joinBounds)]int
	count  int
	sum    float64
}

func (h *histogram) observe(took time.Duration) {
	seconds := max(took.Seconds(), 0)
	h.count, h.sum = h.count+1, h.sum+seconds
	for i, bound := range joinBounds {
		if seconds <= bound {
			h.within[i]++
		}
	}
}

func (h *hub) countRefusal(err error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.counts.refusals[cmp.Or(fault.From(err).Code, protocol.Unavailable)]++
	return err
}

// serveMetrics only warns if its port is taken: workers matter more.
func (h *hub) serveMetrics() (stop func()) {
	if h.config.MetricsPort == 0 {
		return func() {}
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", h.config.MetricsPort))
	if err != nil {
		h.log.Warn("cannot serve metrics; choose another port with: wgjoin hub init --metrics-port PORT", "why", err)
		return func() {}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = w.Write(h.metrics())
	})
	server := &http.Server{Handler: mux, ReadTimeout: readTimeout, WriteTimeout: readTimeout}
	go func() { _ = server.Serve(listener) }()
	return func() { _ = server.Close() }
}

// metrics writes Prometheus's text format by hand: its client library would start up in every worker's boot too.
func (h *hub) metrics() []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	states, ages := zeroes(report.Joining, report.Ready, report.NotReady, report.Leaving), map[string]int{}
	for _, m := range h.members.byKey {
		states[m.shown().State]++
		if !m.Handshake.IsZero() {
			ages[m.Name] = max(int(time.Since(m.Handshake).Seconds()), 0)
		}
	}
	used := len(h.members.byKey)
	var out bytes.Buffer
	writeFamily(&out, "nodes", "gauge", "Enrolled nodes.", "state", states)
	writeFamily(&out, "pool_addresses", "gauge", "Addresses of the tunnel's range that workers can have.", "state",
		map[string]int{"leased": used, "free": h.config.Capacity() - used})
	writeFamily(&out, "joins_total", "counter", "Leases granted.", "reason", h.counts.joins)
	writeFamily(&out, "refusals_total", "counter", "Enrolments refused.", "reason", h.counts.refusals)
	writeFamily(&out, "removals_total", "counter", "Leases ended.", "reason", h.counts.removals)
	writeFamily(&out, "handshake_age_seconds", "gauge", "Time since a node's last WireGuard handshake.", "node", ages)

	const name = "wgjoin_hub_join_duration_seconds"
	times := h.counts.joinTime
	fmt.Fprintf(&out, "# HELP %s Time from a lease to a Ready Node.\n# TYPE %[1]s histogram\n", name)
	for i, bound := range joinBounds {
		fmt.Fprintf(&out, "%s_bucket{le=\"%g\"} %d\n", name, bound, times.within[i])
	}
	fmt.Fprintf(&out, "%s_bucket{le=\"+Inf\"} %d\n%[1]s_sum %[3]g\n%[1]s_count %[2]d\n", name, times.count, times.sum)
	return out.Bytes()
}

func writeFamily[K ~string](out *bytes.Buffer, name, kind, help, label string, values map[K]int) {
	fmt.Fprintf(out, "# HELP wgjoin_hub_%s %s\n# TYPE wgjoin_hub_%[1]s %[3]s\n", name, help, kind)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(out, "wgjoin_hub_%s{%s=%q} %d\n", name, label, key, values[key])
	}
}
