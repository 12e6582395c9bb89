package server

import (
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// traffic tells a plugin how Kong reaches the server. It is where the front ends register their few metrics,
// so it can read those without gathering the plugin's many.
type traffic struct {
	prometheus.Registerer // the server's
	own                   *prometheus.Registry
	sawPDK                atomic.Bool
}

func newTraffic(metrics prometheus.Registerer) *traffic {
	return &traffic{Registerer: metrics, own: prometheus.NewRegistry()}
}

// MustRegister implements [prometheus.Registerer].
func (t *traffic) MustRegister(collectors ...prometheus.Collector) {
	t.Registerer.MustRegister(collectors...)
	t.own.MustRegister(collectors...)
}

func (t *traffic) frontEnd() string {
	switch {
	case t.sum("bridge_connections") > 0:
		return "bridge"
	case t.sawPDK.Load():
		return "go-pdk"
	default:
		return ""
	}
}

func (t *traffic) unchecked() int64 {
	return t.sum("unchecked_requests_total", "unsettled_replies_total")
}

// sum adds up all series of the named counters and gauges.
func (t *traffic) sum(names ...string) (total int64) {
	families, _ := t.own.Gather() // it fails only for collectors that contradict each other
	for _, family := range families {
		if !slices.Contains(names, family.GetName()) {
			continue
		}
		for _, series := range family.GetMetric() {
			total += int64(series.GetCounter().GetValue() + series.GetGauge().GetValue())
		}
	}
	return total
}
