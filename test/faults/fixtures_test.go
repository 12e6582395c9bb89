package faults

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// plenty is a limit that no test reaches.
const plenty = 1_000_000

// api returns a gateway with one route for each pair of a name and its rate limiter's fields. The
// name is also the route's path and its namespace.
func api(namesAndFields ...string) string {
	config := "services:\n  - name: api\n    url: http://upstream:8080\n    routes:\n"
	for route := range slices.Chunk(namesAndFields, 2) {
		config += fmt.Sprintf(
			"      - {name: %[1]s, paths: [/%[1]s], plugins: [{name: rate-limiting-go, config: {namespace: %[1]s, "+
				"%[2]s}}]}\n",
			route[0],
			route[1],
		)
	}
	return config
}

// daily is the fields of one limit by IP address, long enough for counts to be exact.
func daily(limit int) string {
	return fmt.Sprintf("limit: [%d], window_size: [86400], identifier: ip", limit)
}

// The ways of counting, as fields to add.
const (
	local       = ", strategy: local"
	synchronous = ", strategy: redis, sync_rate: -1"
	batched     = ", strategy: redis, sync_rate: 0.2"
)

// patientRedis keeps a busy test machine from being taken for a Redis outage.
const patientRedis = ", redis: {timeout: 20000}"

func inRedisModes(t *testing.T, test func(t *testing.T, mode string)) {
	t.Parallel()
	t.Run("synchronous", func(t *testing.T) { t.Parallel(); test(t, synchronous) })
	t.Run("batched", func(t *testing.T) { t.Parallel(); test(t, batched) })
}

// A client is an IP address. It is never dialled: requests name it in X-Forwarded-For.
type client string

var clients atomic.Uint32

func newClient() client {
	n := clients.Add(1)
	return client(fmt.Sprintf("198.18.%d.%d", n/256%256, n%256))
}

func (c client) header() string { return "X-Forwarded-For: " + string(c) }

// hashTag decides which Cluster slot holds the client's counters.
func (c client) hashTag() string { return "{ip:" + string(c) + "}" }

// redisKey names the hash of the client's counters on a route.
func (c client) redisKey(route string) string { return "rl:v1:" + c.hashTag() + ":" + route + ":" }

// warmUp returns once every node admits requests to the route without asking Redis, if it batches.
func warmUp(gw *gatewaytest.Gateway, route, mode string) {
	if mode == synchronous {
		return
	}
	for i := range gw.Nodes {
		node := gw.On(i)
		node.Eventually("the node has credit", func() bool {
			node.Send(2, "/"+route, newClient().header())
			return decisions(node, route, "local") > 0
		})
	}
}

func decisions(gw *gatewaytest.Gateway, route, source string) int {
	return int(gw.Metric("rate_limiting_decisions_total", "namespace="+route, "source="+source))
}

func degraded(gw *gatewaytest.Gateway) bool { return gw.Metric("rate_limiting_degraded") > 0 }

// awaitSync waits until every node uses Redis and owes it nothing.
func awaitSync(gw *gatewaytest.Gateway) {
	gw.Eventually("every hit has reached Redis", func() bool {
		m := gw.Scrape()
		return m.Sum("rate_limiting_degraded")+m.Sum("rate_limiting_unsynced_hits") == 0
	})
}

var stateLine = regexp.MustCompile(`Redis is (?:available again|(?:still )?unavailable.*? cause=(\w+))`)

// stateChanges returns what Kong's error log says of Redis: a cause for each failure, and "up" for
// each recovery.
func stateChanges(gw *gatewaytest.Gateway) string {
	var changes []string
	for _, line := range stateLine.FindAllStringSubmatch(gw.KongLog(), -1) {
		if line[1] == "" {
			line[1] = "up"
		}
		changes = append(changes, line[1])
	}
	return strings.Join(changes, " ")
}

func expectTally(t *testing.T, got, want harness.Tally) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Errorf("statuses %v, want %v", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
