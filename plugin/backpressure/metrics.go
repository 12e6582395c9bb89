package backpressure

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"rate-limiting-go/limiter/concurrency/permits"
	"rate-limiting-go/plugin/server"
)

var (
	byNamespace  = []string{"namespace"}
	inFlightDesc = prometheus.NewDesc("in_flight", "Permits that this node has out.", byNamespace, nil)
	heldDesc     = prometheus.NewDesc("held_requests", "Requests waiting for a permit.", byNamespace, nil)
	limitDesc    = prometheus.NewDesc("limit", "max_concurrent, as latency_target has scaled it.", byNamespace, nil)
	nodesDesc    = prometheus.NewDesc("nodes", "Nodes that would share the limits in a Redis outage.", byNamespace, nil)
	breakerDesc  = prometheus.NewDesc("breaker_state", "0 closed, 1 ramping up, 2 open.", byNamespace, nil)
)

// metrics count requests. No label holds a client's identity, or anything that a client chooses.
type metrics struct {
	decisions *prometheus.CounterVec
	results   *prometheus.CounterVec
	expired   *prometheus.CounterVec
	latency   *prometheus.HistogramVec
}

func newMetrics(env *server.Env, rt *runtime) *metrics {
	env.Metrics.MustRegister(collector{rt})
	with := promauto.With(env.Metrics)
	return &metrics{
		decisions: with.NewCounterVec(prometheus.CounterOpts{
			Name: "decisions_total", Help: "Requests, by lane, by what became of them and by the reason for a refusal.",
		}, []string{"namespace", "priority", "outcome", "reason"}),
		results: with.NewCounterVec(prometheus.CounterOpts{
			Name: "upstream_results_total", Help: "Admitted requests, by how they ended.",
		}, []string{"namespace", "result"}),
		expired: with.NewCounterVec(prometheus.CounterOpts{
			Name: "expired_permits_total", Help: "Permits that came back only by max_hold.",
		}, byNamespace),
		latency: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "upstream_duration_seconds", Help: "Kong's measure of the upstream's latency.",
		}, byNamespace),
	}
}

// introduce starts a namespace's alarming series at 0, because rate() misses the first sample of a series.
func (m *metrics) introduce(namespace string, priority int) {
	m.expired.WithLabelValues(namespace)
	for _, reason := range []permits.Refusal{permits.Concurrency, byBreaker} {
		m.decisions.WithLabelValues(namespace, strconv.Itoa(priority), string(shed), string(reason))
	}
}

func (m *metrics) forget(namespace string) {
	vectors := []*prometheus.MetricVec{
		m.decisions.MetricVec, m.results.MetricVec, m.expired.MetricVec, m.latency.MetricVec,
	}
	for _, vec := range vectors {
		vec.DeletePartialMatch(prometheus.Labels{"namespace": namespace})
	}
}

func (m *metrics) count(a *access) {
	m.decisions.WithLabelValues(a.namespace, strconv.Itoa(a.priority), string(a.outcome), string(a.decision.Refusal)).
		Inc()
}

func (m *metrics) observe(namespace string, r result) {
	m.results.WithLabelValues(namespace, string(r.ending)).Inc()
	if r.ending != notSent {
		m.latency.WithLabelValues(namespace).Observe(r.latency.Seconds())
	}
}

// A collector reads the runtime's state when it is scraped, which costs requests nothing.
type collector struct{ *runtime }

func (c collector) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{inFlightDesc, heldDesc, limitDesc, nodesDesc, breakerDesc} {
		ch <- desc
	}
}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	inFlight, waiting := map[string]int{}, map[string]int{}
	for _, table := range c.tables() {
		for namespace, s := range table.Stats() {
			inFlight[namespace] += s.InFlight
			waiting[namespace] += s.Waiting
		}
	}
	for _, u := range c.upstreams.Values() {
		gauge := func(desc *prometheus.Desc, value int) {
			ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), u.namespace)
		}
		limits, state := u.status(time.Now())
		gauge(inFlightDesc, inFlight[u.namespace])
		gauge(heldDesc, waiting[u.namespace])
		gauge(limitDesc, limits.Concurrent)
		gauge(nodesDesc, limits.Nodes)
		gauge(breakerDesc, int(state))
	}
}
