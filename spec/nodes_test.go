package spec

import (
	"fmt"
	"maps"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

const byClientHeader = ", identifier: header, header_name: Client, namespace: nodes"

var busyClient = harness.Request{Path: "/a", Headers: []string{"Client: busy"}}

func localAdmissions(gw *gatewaytest.Gateway) float64 {
	return gw.Metric("rate_limiting_decisions_total", "namespace=nodes", "outcome=allowed", "source=local")
}

// warmUpBatching sends other clients' requests until each node knows of both and has credit.
func warmUpBatching(gw *gatewaytest.Gateway) {
	client := 0
	gw.Eventually("both nodes admit locally", func() bool {
		warm := true
		for i := range gw.Nodes {
			node := gw.On(i)
			before := localAdmissions(node)
			client++
			node.Send(2, "/a", fmt.Sprint("Client: ", client))
			warm = warm && localAdmissions(node) > before && node.Metric("rate_limiting_nodes", "namespace=nodes") == 2
		}
		return warm
	})
}

func TestLocalStrategyCountsOnEachNode(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(hourly(100)+", strategy: local"))
	for i, node := range gw.Nodes {
		if got := node.Flood(300, 100, busyClient); !maps.Equal(got, harness.Tally{200: 100, 429: 200}) {
			t.Errorf("node %d answered %v, want 100 admitted by its workers together", i, got)
		}
	}
}

func TestSynchronousNodesAdmitExactlyTheLimit(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(hourly(100)+", strategy: redis, sync_rate: -1"+patientRedis))
	got := gw.Flood(1000, 1000, busyClient)
	t.Log("statuses:", got)
	if !maps.Equal(got, harness.Tally{200: 100, 429: 900}) {
		t.Error("want exactly 100 admitted and 900 refused")
	}
}

// patientRedis keeps a busy test machine from being taken for a Redis outage.
const patientRedis = ", redis: {timeout: 20000}"

func TestBatchedNodesKeepToTheOvershoot(t *testing.T) {
	inParallel(t)
	gw := gatewaytest.Load(t, openAPI(hourly(100)+", sync_rate: 1"+byClientHeader+patientRedis))
	warmUpBatching(gw)
	first := gw.Send(2, busyClient.Path, busyClient.Headers...) // a node's first request for a key always asks Redis
	before := []float64{localAdmissions(gw.On(0)), localAdmissions(gw.On(1))}

	got := gw.Flood(1000, 1000, busyClient)
	admitted := first[200] + got[200]
	t.Logf("%d admitted in all; statuses of the 1000: %v", admitted, got)
	if admitted < 100 || admitted > 105 || got[200]+got[429] != 1000 {
		t.Error("want 100 to 105 admitted and the rest refused")
	}
	for i := range gw.Nodes {
		local := localAdmissions(gw.On(i)) - before[i]
		t.Logf("node %d admitted %.0f locally", i, local)
		if local == 0 {
			t.Error("want local admissions on both nodes")
		}
	}
}

func TestBatchingSparesRedisAndLosesNoCount(t *testing.T) {
	inParallel(t)
	// The hour's window holds the total even if the minute's ends during the spec.
	const requests, limits = 4000, "limit: [100000, 6000000], window_size: [60, 3600]" + byClientHeader + patientRedis
	gw := gatewaytest.Load(t, openAPI(limits+", sync_rate: 1"))
	warmUpBatching(gw)

	before := gw.Scrape()
	if got := gw.Flood(requests, 8, busyClient); got[200] != requests {
		t.Fatalf("statuses %v, want all admitted", got)
	}
	gw.Eventually("every hit is synced", func() bool {
		return gw.Metric("rate_limiting_unsynced_hits", "namespace=nodes") == 0
	})
	perRequest := func(labels ...string) float64 {
		const calls = "rate_limiting_redis_calls_total"
		return (gw.Metric(calls, labels...) - before.Sum(calls, labels...)) / requests
	}
	forKey := perRequest("script=take")
	t.Logf("script calls per request: %.4f for the key, %.4f with the nodes' heartbeats", forKey, perRequest())
	if forKey == 0 || forKey > 0.02 {
		t.Error("want some calls for the key, and at most 0.02 per request")
	}

	if gw.Gateway != harness.Compose { // leave Redis as the only holder of the count
		for _, node := range gw.Nodes {
			gw.Must(node.Limiter.Restart())
		}
	}
	gw.Load(openAPI(limits + ", sync_rate: -1"))
	gw.Do(busyClient).Expect(200, fmt.Sprint("X-RateLimit-Remaining-Hour: ", 6000000-requests-1))
}
