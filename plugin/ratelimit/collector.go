package ratelimit

import (
	"github.com/prometheus/client_golang/prometheus"

	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/keytable"
	"rate-limiting-go/plugin/server"
)

var (
	keysDesc      = describe("keys", "Keys held in memory.")
	keysMaxDesc   = describe("keys_max", "The most keys that will be held: -max-keys.")
	evictionsDesc = describe("evictions_total", "Keys dropped from memory before they expired.")
	overflowsDesc = describe("key_overflows_total", "Times that a new key found no room in memory.")
	bytesDesc     = describe("key_bytes", "Memory that the keys take.")
	bytesMaxDesc  = describe("key_bytes_max", "The most memory that keys may take, which follows from -max-keys.")
	heldDesc      = describe("held_requests", "Requests waiting in a throttling queue or a leaky bucket.")

	nodesDesc    = describe("nodes", "Nodes that share the batching credit; 0 without batching.", "namespace")
	unsyncedDesc = describe("unsynced_hits", "Hits counted here that Redis has not acknowledged.", "namespace")
	syncAgeDesc  = describe("sync_age_seconds",
		"How long there have been unsynced hits without any reaching Redis.", "namespace")
	uncountedDesc = describe("uncounted_hits_total",
		"Admitted hits that the counts in Redis lack for good.", "namespace", "reason")
	restoredDesc = describe("restored_units_total",
		"Units of calendar periods that this node put back after Redis had lost them.", "namespace")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// A collector reads the runtime's state when it is scraped, which costs requests nothing.
type collector struct {
	keys   *keytable.Table
	nodes  *server.RedisPool[node]
	queues *Queues
	losses *losses
}

func (c *collector) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		keysDesc, keysMaxDesc, bytesDesc, bytesMaxDesc, evictionsDesc, overflowsDesc, heldDesc,
		nodesDesc, unsyncedDesc, syncAgeDesc, uncountedDesc, restoredDesc,
	} {
		ch <- desc
	}
}

func (c *collector) Collect(ch chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	counter := func(desc *prometheus.Desc, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, value, labels...)
	}
	keys := c.keys.Stats()
	gauge(keysDesc, float64(keys.Keys))
	gauge(keysMaxDesc, float64(keys.Max))
	gauge(bytesDesc, float64(keys.Bytes))
	gauge(bytesMaxDesc, float64(keys.MaxBytes))
	gauge(heldDesc, float64(c.queues.Held()))
	counter(evictionsDesc, float64(keys.Evictions))
	counter(overflowsDesc, float64(keys.Overflows))

	total := map[string]fleet.Stats{}
	for _, n := range c.nodes.All() {
		for namespace, s := range n.Stats() {
			total[namespace] = total[namespace].Plus(s)
		}
	}
	uncounted := c.losses.totals()
	restored := c.losses.restoredTotals()
	for namespace, s := range total {
		gauge(nodesDesc, float64(s.Nodes), namespace)
		gauge(unsyncedDesc, float64(s.Unsynced), namespace)
		gauge(syncAgeDesc, s.SyncAge.Seconds(), namespace)
		for reason := range lossCauses {
			uncounted[lossKey{namespace: namespace, reason: reason}] += 0 // so that rates start from 0
		}
		restored[namespace] += 0
	}
	for namespace, units := range restored {
		counter(restoredDesc, float64(units), namespace)
	}
	for key, hits := range uncounted {
		counter(uncountedDesc, float64(hits), key.namespace, string(key.reason))
	}
}
