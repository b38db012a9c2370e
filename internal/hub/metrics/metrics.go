// Package metrics is what the hub shows to Prometheus. Its names and labels are a public contract.
package metrics

import (
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// Metrics count from the hub's start.
type Metrics struct {
	Joins, Refusals, Removals *prometheus.CounterVec
	JoinTime                  prometheus.Histogram
}

// New starts every known label at 0, so that its first event shows as a rate.
func New() *Metrics {
	return &Metrics{
		Joins: counter("joins", "Leases granted.", registry.ByRole, registry.ByInvite, registry.ByReturn,
			registry.ByKubelet),
		Refusals: counter("refusals", "Enrolments refused.", protocol.BadRequest, protocol.UnknownKey,
			protocol.BadInvite, protocol.BadProof, protocol.RoleRefused, protocol.WrongIdentity, protocol.NameTaken,
			protocol.KeyTaken, protocol.InstanceAlive, protocol.Removed, protocol.PoolFull,
			protocol.SlowDown, protocol.Unavailable),
		Removals: counter("removals", "Leases ended.", registry.AfterNotice, registry.Reaped, registry.Expired,
			registry.SaidGoodbye, registry.ByOperator, registry.Replaced, registry.Terminated),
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

// Source is what the gauges are read from, at each request.
type Source struct {
	Members func() []registry.Member
	// Peers counts people's machines, and Capacity how many of those and of members there is room for.
	Peers    func() int
	Capacity int
	// ServerExpires tells when the k3s server's certificates do.
	ServerExpires func() (time.Time, error)
	// Relayed tells the bytes that the hub has passed between its peers.
	Relayed func() (uint64, error)
	// Stale tells whether the members' states are from before the Kubernetes API went away.
	Stale func() bool
	// History is the nodes that are gone or were refused.
	History func() []registry.Member
	// LastBackup is zero if there has been none.
	LastBackup func() time.Time
	// Roster is zero for a single hub, and may be nil.
	Roster func() report.Roster
}

// Handler serves the metrics.
func (m *Metrics) Handler(source Source) http.Handler {
	all := prometheus.NewRegistry()
	all.MustRegister(m.Joins, m.Refusals, m.Removals, m.JoinTime, prometheus.CollectorFunc(source.collect))
	return promhttp.HandlerFor(all, promhttp.HandlerOpts{})
}

func (s Source) collect(out chan<- prometheus.Metric) {
	gauge := func(name, help, label string, values map[string]int) {
		family := prometheus.NewDesc("wgjoin_hub_"+name, help, []string{label}, nil)
		for key, value := range values {
			out <- prometheus.MustNewConstMetric(family, prometheus.GaugeValue, float64(value), key)
		}
	}
	members, now := s.Members(), time.Now()
	var roster report.Roster
	if s.Roster != nil {
		roster = s.Roster()
	}
	leased := len(members) + s.Peers() + roster.Others()
	states := map[string]int{"joining": 0, "ready": 0, "not-ready": 0, "leaving": 0}
	ages, days := map[string]int{}, map[string]int{}
	quiet := map[string]int{string(cloud.Running): 0, string(cloud.Stopped): 0}
	for _, m := range members {
		if m.Instance.Exists() {
			quiet[string(m.Instance)]++
		}
		states[string(m.State)]++
		if !m.Handshake.IsZero() {
			ages[m.Name] = max(int(now.Sub(m.Handshake).Seconds()), 0)
		}
		if !m.CertificateExpires.IsZero() {
			days[m.Name] = k3s.DaysLeft(m.CertificateExpires, now)
		}
	}
	gauge("nodes", "Enrolled nodes.", "state", states)
	gauge("quiet_instances", "Nodes that the hub does not hear, and that AWS says exist.", "state", quiet)
	gauge("pool_addresses", "Addresses of the tunnel's range that workers can have.", "state",
		map[string]int{"leased": leased, "free": s.Capacity - leased})
	gauge("handshake_age_seconds", "Time since a node's last WireGuard handshake.", "node", ages)
	gauge("certificate_days_left", "Days until a node's kubelet certificate expires.", "node", days)
	single := func(kind prometheus.ValueType, name, help string, value int) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("wgjoin_hub_"+name, help, nil, nil), kind,
			float64(value))
	}
	if bytes, err := s.Relayed(); err == nil {
		single(prometheus.CounterValue, "relayed_bytes_total",
			"Bytes of the packets that the hub has passed from one worker to another.", int(bytes))
	}
	if expires, err := s.ServerExpires(); err == nil {
		single(prometheus.GaugeValue, "server_certificate_days_left",
			"Days until the first of the k3s server's certificates expires.", k3s.DaysLeft(expires, now))
	}
	single(prometheus.GaugeValue, "stale", "1 while the Kubernetes API is down, and the nodes' states are old.",
		map[bool]int{true: 1}[s.Stale()])
	failing := slices.DeleteFunc(append(members, s.History()...), func(m registry.Member) bool {
		return !m.Failing(now) || m.Code == protocol.Removed
	})
	single(prometheus.GaugeValue, "failing_joins",
		"Nodes whose join fails or has stalled, or has failed within the hour.", len(failing))
	single(prometheus.GaugeValue, "last_backup_timestamp_seconds", "When the last backup was made, or 0.",
		int(max(s.LastBackup().Unix(), 0)))
	if len(roster.Hubs) == 0 {
		return
	}
	inTouch := slices.DeleteFunc(slices.Clone(roster.Hubs), func(h report.RosterHub) bool { return !h.InTouch })
	single(prometheus.GaugeValue, "quorum", "1 while this hub can read and change the cluster's records.",
		map[bool]int{true: 1}[roster.HasQuorum()])
	single(prometheus.GaugeValue, "reaps", "1 while this hub is the one that reaps.",
		map[bool]int{true: 1}[roster.Self().Reaps])
	single(prometheus.GaugeValue, "hubs_known", "Hubs of the cluster, this one included.", len(roster.Hubs))
	single(prometheus.GaugeValue, "hubs_in_touch", "Hubs that have lately written to the cluster.", len(inTouch))
}
