package ratelimit

import (
	"github.com/prometheus/client_golang/prometheus"

	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/keytable"
	"rate-limiting-go/plugin/server"
)

var (
	keysDesc      = prometheus.NewDesc("keys", "Keys held in memory.", nil, nil)
	keysMaxDesc   = prometheus.NewDesc("keys_max", "The most keys that will be held: -max-keys.", nil, nil)
	evictionsDesc = prometheus.NewDesc("evictions_total", "Keys dropped from memory before they expired.", nil, nil)
	overflowsDesc = prometheus.NewDesc("key_overflows_total", "Times that a new key found no room in memory.", nil, nil)
	bytesDesc     = prometheus.NewDesc("key_bytes", "Memory that the keys take.", nil, nil)
	bytesMaxDesc  = prometheus.NewDesc("key_bytes_max", "The most memory that keys may take, which follows from -max-keys.", nil, nil)
	heldDesc      = prometheus.NewDesc("held_requests", "Requests waiting in a throttling queue or a leaky bucket.", nil, nil)

	byNamespace  = []string{"namespace"}
	nodesDesc    = prometheus.NewDesc("nodes", "Nodes that share the batching credit; 0 without batching.", byNamespace, nil)
	unsyncedDesc = prometheus.NewDesc("unsynced_hits", "Hits counted here that Redis has not acknowledged.", byNamespace, nil)
	syncAgeDesc  = prometheus.NewDesc("sync_age_seconds", "How long there have been unsynced hits without any reaching Redis.", byNamespace, nil)

	uncountedDesc = prometheus.NewDesc("uncounted_hits_total", "Admitted hits that the counts in Redis lack for good.", []string{"namespace", "reason"}, nil)
)

// A collector reads the runtime's state when it is scraped, which costs requests nothing.
type collector struct {
	keys   *keytable.Table
	nodes  *server.RedisPool[node]
	queues *Queues
	losses *losses
}

func (c *collector) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		keysDesc, keysMaxDesc, bytesDesc, bytesMaxDesc, evictionsDesc, overflowsDesc, heldDesc, nodesDesc, unsyncedDesc, syncAgeDesc, uncountedDesc,
	} {
		ch <- desc
	}
}

func (c *collector) Collect(ch chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	keys := c.keys.Stats()
	gauge(keysDesc, float64(keys.Keys))
	gauge(keysMaxDesc, float64(keys.Max))
	gauge(bytesDesc, float64(keys.Bytes))
	gauge(bytesMaxDesc, float64(keys.MaxBytes))
	gauge(heldDesc, float64(c.queues.Held()))
	ch <- prometheus.MustNewConstMetric(evictionsDesc, prometheus.CounterValue, float64(keys.Evictions))
	ch <- prometheus.MustNewConstMetric(overflowsDesc, prometheus.CounterValue, float64(keys.Overflows))

	total := map[string]fleet.Stats{}
	for _, n := range c.nodes.All() {
		for namespace, s := range n.Stats() {
			total[namespace] = total[namespace].Plus(s)
		}
	}
	uncounted := c.losses.totals()
	for namespace, s := range total {
		gauge(nodesDesc, float64(s.Nodes), namespace)
		gauge(unsyncedDesc, float64(s.Unsynced), namespace)
		gauge(syncAgeDesc, s.SyncAge.Seconds(), namespace)
		for reason := range lossCauses {
			uncounted[lossKey{namespace, reason}] += 0 // so that rates start from 0
		}
	}
	for key, hits := range uncounted {
		ch <- prometheus.MustNewConstMetric(uncountedDesc, prometheus.CounterValue, float64(hits), key.namespace, string(key.reason))
	}
}
