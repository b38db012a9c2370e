// Package metrics is what the hub shows to Prometheus. Its names and labels are a public contract.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Metrics count from the hub's start.
type Metrics struct {
	Joins, Refusals, Removals *prometheus.CounterVec
	JoinTime                  prometheus.Histogram
}

// New starts every known label at 0, so that its first event shows as a rate.
func New() *Metrics {
	return &Metrics{
		Joins: counter("joins", "Leases granted.", registry.ByRole, registry.ByInvite, registry.ByReturn),
		Refusals: counter("refusals", "Enrolments refused.", protocol.BadRequest, protocol.UnknownKey,
			protocol.BadInvite, protocol.BadProof, protocol.RoleRefused, protocol.WrongIdentity, protocol.NameTaken,
			protocol.KeyTaken, protocol.InstanceAlive, protocol.Removed, protocol.PoolFull,
			protocol.SlowDown, protocol.Unavailable),
		Removals: counter("removals", "Leases ended.", registry.AfterNotice, registry.Reaped, registry.Expired,
			registry.SaidGoodbye, registry.ByOperator, registry.Replaced),
		JoinTime: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "wgjoin_hub_join_duration_seconds", Help: "Time from a lease to a Ready Node.",
			Buckets: []float64{1, 2, 5, 10, 20, 30, 60, 120, 300, 900},
		}),
	}
}

func counter[Reason ~string](name, help string, reasons ...Reason) *prometheus.CounterVec {
	options := prometheus.CounterOpts{Name: "wgjoin_hub_" + name + "_total", Help: help}
	counters := prometheus.NewCounterVec(options, []string{"reason"})
	for _, reason := range reasons {
		counters.WithLabelValues(string(reason))
	}
	return counters
}

// Handler serves the metrics of a hub that has these members, and room for capacity.
func (m *Metrics) Handler(members func() []registry.Member, capacity int) http.Handler {
	all := prometheus.NewRegistry()
	all.MustRegister(m.Joins, m.Refusals, m.Removals, m.JoinTime)
	all.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { gauges(out, members(), capacity) }))
	return promhttp.HandlerFor(all, promhttp.HandlerOpts{})
}

func gauges(out chan<- prometheus.Metric, members []registry.Member, capacity int) {
	gauge := func(name, help, label string, values map[string]int) {
		family := prometheus.NewDesc("wgjoin_hub_"+name, help, []string{label}, nil)
		for key, value := range values {
			out <- prometheus.MustNewConstMetric(family, prometheus.GaugeValue, float64(value), key)
		}
	}
	states, ages := map[string]int{"joining": 0, "ready": 0, "not-ready": 0, "leaving": 0}, map[string]int{}
	for _, m := range members {
		if states[string(m.State)]++; !m.Handshake.IsZero() {
			ages[m.Name] = max(int(time.Since(m.Handshake).Seconds()), 0)
		}
	}
	gauge("nodes", "Enrolled nodes.", "state", states)
	gauge("pool_addresses", "Addresses of the tunnel's range that workers can have.", "state",
		map[string]int{"leased": len(members), "free": capacity - len(members)})
	gauge("handshake_age_seconds", "Time since a node's last WireGuard handshake.", "node", ages)
}
