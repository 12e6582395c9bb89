package faults

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// A deployment is a Redis as the plugin is told to reach it.
type deployment redisconn.Options

func single(addr string) deployment { return deployment{Addr: addr} }

func sentinels(servers ...*redistest.Server) deployment {
	return deployment{SentinelAddrs: redistest.Addrs(servers), SentinelMaster: redistest.SentinelMaster}
}

func clustered(c *redistest.Cluster) deployment {
	return deployment{ClusterAddrs: redistest.Addrs(c.Primaries)}
}

// fields returns the plugin's redis record, as a field to add.
func (d deployment) fields() string {
	fields := []string{fmt.Sprintf("database: %d, ssl: %t, connection_is_proxied: %t", d.Database, d.TLS, d.Proxied)}
	add := func(name string, value any) {
		if text, _ := json.Marshal(value); !slices.Contains([]string{`""`, "null", "0"}, string(text)) {
			fields = append(fields, name+": "+string(text))
		}
	}
	if host, port, ok := strings.Cut(d.Addr, ":"); ok {
		fields = append(fields, "host: "+host, "port: "+port)
	}
	add("username", d.Username)
	add("password", d.Password)
	add("sentinel_master", d.SentinelMaster)
	add("sentinel_addresses", d.SentinelAddrs)
	add("sentinel_username", d.SentinelUsername)
	add("sentinel_password", d.SentinelPassword)
	add("cluster_addresses", d.ClusterAddrs)
	add("timeout", d.ReadTimeout.Milliseconds())
	add("keepalive_pool_size", d.PoolSize)
	return ", redis: {" + strings.Join(fields, ", ") + "}"
}

// patient returns d with timeouts that a busy test machine does not reach by itself.
func (d deployment) patient() deployment {
	d.ReadTimeout = 20 * time.Second
	return d
}

// ledger connects the test itself to the deployment.
func (d deployment) ledger(t *testing.T) *redisstore.Backend {
	d.SkipVerify = true
	conn := redisconn.New(redisconn.Options(d.patient()), nil)
	t.Cleanup(func() { conn.Close() })
	return redisstore.New(conn, redisstore.Options{})
}

// used returns what Redis holds against a client in the first window of a route's main limit.
func used(t *testing.T, ledger *redisstore.Backend, route string, c client) int {
	t.Helper()
	d, err := ledger.Inspect(t.Context(), limiter.Key{Namespace: route, Kind: "ip", Value: string(c)})
	must(t, err)
	if len(d.Windows) == 0 {
		return 0
	}
	return int(d.Windows[0].Used)
}

// expectCounts checks that Redis comes to hold each admitted request exactly once.
func (d deployment) expectCounts(t *testing.T, gw *gatewaytest.Gateway, route string, admitted map[client]int) {
	t.Helper()
	awaitSync(gw)
	ledger := d.ledger(t)
	for c, want := range admitted {
		if got := used(t, ledger, route, c); got != want {
			t.Errorf("Redis holds %d for %s on /%s, which made %d requests", got, c, route, want)
		}
	}
}

// partialCoverage keeps a Cluster's other shards serving while one is gone, which by default they
// refuse to do.
var partialCoverage = redistest.Options{Config: []string{"cluster-require-full-coverage no"}}

// clientOn returns a new client whose counters one shard holds.
func clientOn(t *testing.T, cluster *redistest.Cluster, shard int) client {
	for {
		if c := newClient(); cluster.Shard(t, c.hashTag()) == shard {
			return c
		}
	}
}

// A link is the network on the way to a server.
type link struct {
	*toxiproxy.Proxy
	t *testing.T
}

func newLink(t *testing.T, upstream string) link {
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.New(io.Discard))
	l := link{toxiproxy.NewProxy(server, "redis", fmt.Sprint("127.0.0.1:", redistest.FreePort()), upstream), t}
	must(t, l.Start())
	t.Cleanup(l.Stop)
	return l
}

// poison adds one of toxiproxy's toxics to the direction "upstream" or "downstream".
func (l link) poison(direction, toxic, attributes string) {
	l.t.Helper()
	_, err := l.Toxics.AddToxicJson(
		strings.NewReader(fmt.Sprintf(`{"stream": %q, "type": %q, "attributes": {%s}}`, direction, toxic, attributes)),
	)
	must(l.t, err)
}

func (l link) heal() { l.Toxics.ResetToxics(l.t.Context()) }
