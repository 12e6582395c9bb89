package spec

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestBackpressureSharesPermitsThroughRedis(t *testing.T) {
	g := loadGuarded(t, guardedAPI("max_concurrent: 3"))
	release := g.expectPermits(3, "/a")
	expectMessage(t, g.Get("/c").Expect(503, "Retry-After: 1"), "The service is overloaded")
	if n := g.arrived.Load(); n != 3 {
		t.Errorf("%d requests reached the upstream, want 3", n)
	}
	g.await(3, "in_flight", "namespace=guarded")
	g.await(3, "decisions_total", "namespace=guarded", "priority=0", "outcome=allowed")
	g.await(3, "decisions_total", "outcome=shed", "reason=concurrency")

	release()
	g.await(0, "in_flight")
	g.await(3, "upstream_results_total", "result=answered")
	g.await(3, "upstream_duration_seconds_count")
	g.expectPermits(3, "/b")
}

func TestBackpressureLocalCountsOnEachNode(t *testing.T) {
	g := loadGuarded(t, guardedAPI("max_concurrent: 2, strategy: local"))
	g.expectPermits(4, "/a")()
	g.expectPermits(4, "/a")
	g.await(0, "redis_calls_total")
}

func TestBackpressureByIdentifier(t *testing.T) {
	g := loadGuarded(t, keyedGuardedAPI("max_concurrent: 2, identifier: consumer"))
	g.expectPermits(2, "/a", "apikey: alice")
	g.Get("/a", "apikey: alice-2").Expect(503)
	g.expectPermits(2, "/a", "apikey: bob")
	if strings.Contains(string(g.Scrape()), "alice") {
		t.Error("the metrics name a client")
	}

	// A repeated header needs a permit for each value, and keeps none if it is refused.
	g.Load(
		g.aimed(guardedAPI("max_concurrent: 1, identifier: header, header_name: X-Org, on_missing_identifier: reject")),
	)
	g.Get("/a").Expect(403, "Retry-After:")
	g.expectPermits(1, "/a", "X-Org: busy")
	g.Get("/a", "X-Org: idle", "X-Org: busy").Expect(503)
	g.expectPermits(1, "/a", "X-Org: idle")
}

func TestBackpressureAuditsAShedRequest(t *testing.T) {
	log := newAuditFile()
	g := loadGuarded(
		t,
		log.addedTo(keyedGuardedAPI(`max_concurrent: 1, identifier: consumer, counter_key: consumer.username,
      priority: 2, priority_wait: 0, error_code: 429, error_message: 'Try "later"', retry_after: 10,
        retry_after_jitter_max: 5`)),
	)
	g.occupy(1, "/a", "apikey: alice")
	r := g.Do(post("/b?secret=1", "apikey: alice")).Expect(429).ExpectBetween("Retry-After", 10, 15)
	expectMessage(t, r, `Try "later"`)

	want := shedRecord{
		RequestID: r.Header.Get("X-Kong-Request-Id"), Outcome: "shed", Reason: "concurrency", Namespace: "guarded",
		Identifier: "username", Identity: "alice", Consumer: "alice", Method: "POST", Path: "/b", Source: "redis",
		Priority: 2, Limit: 1, RetryAfter: r.Int("Retry-After"),
	}
	if got := g.awaitRecord(log); got != want {
		t.Errorf("the record is\n%+v, want\n%+v", got, want)
	}
}

func TestBackpressureDryRunNeitherShedsNorWaits(t *testing.T) {
	log := newAuditFile()
	g := loadGuarded(
		t,
		log.addedTo(
			guardedAPI(
				"max_concurrent: 1, max_wait: 30000, dry_run: true, breaker: {failures: 1, probe_interval: 600000}",
			),
		),
	)
	release := g.occupy(1, "/a")
	if r := g.Get("/a").Expect(200, "Retry-After:"); r.Took >= 30*time.Second {
		t.Error("the request waited")
	}
	if r := g.awaitRecord(log); r.Outcome != "dry_run" || r.Reason != "concurrency" {
		t.Errorf("the record is %+v", r)
	}

	release()
	g.await(0, "in_flight")
	g.On(0).Get("/a?status=500").Expect(500)
	g.await(2, "breaker_state")
	g.On(0).Get("/a").Expect(200)
	g.await(1, "decisions_total", "outcome=dry_run", "reason=breaker")
}

func TestBackpressureWaitIsBounded(t *testing.T) {
	g := loadGuarded(t, guardedAPI("max_concurrent: 1, max_wait: 30000, max_queue: 1"))
	release := g.occupy(1, "/a")
	waiting := g.queue(1, "/a")
	g.On(1).Get("/a").Expect(503)
	g.await(1, "decisions_total", "reason=queue_full")
	release()
	g.expectAnswer(waiting, 200)
	g.await(1, "decisions_total", "outcome=delayed")

	g.occupy(1, "/a")
	waiting = g.queue(1, "/a")
	g.Must(g.Nodes[1].Backpressure.Stop())
	g.expectAnswer(waiting, 503)
	g.Must(g.Nodes[1].Backpressure.Start())

	g.Load(g.aimed(guardedAPI("max_concurrent: 1, max_wait: 300")))
	if r := g.On(0).Get("/a").Expect(503); r.Took < 300*time.Millisecond {
		t.Errorf("shed after %v, before max_wait", r.Took)
	}
}

func TestBackpressureMaxRate(t *testing.T) {
	inParallel(t)
	g := loadGuarded(t, guardedAPI("max_concurrent: 100, max_rate: 2, max_wait: 0"))
	start, got := time.Now(), harness.Tally{}
	g.Eventually("ten requests are shed", func() bool {
		for status, count := range g.Flood(8, 8, get("/a")) {
			got[status] += count
		}
		return got[503] >= 10
	})
	if most := 2 + int(2*time.Since(start).Seconds()); got[200] < 2 || got[200] > most {
		t.Errorf("statuses %v, want 2 to %d admitted", got, most)
	}
	g.await(float64(got[503]), "decisions_total", "reason=rate")
}

func TestBackpressureLanes(t *testing.T) {
	const limits = "max_concurrent: 2, max_wait: 30000"
	for name, c := range map[string]struct{ config, path, key string }{
		"by group": {keyedGuardedAPI(limits + ", lanes: [{priority: 1, groups: [premium]}]"), "/a", "pam"},
		"by route": {keyedGuardedAPI(limits + ", lanes: [{priority: 1, routes: [c]}]"), "/c", "alice"},
		"by instances in one namespace": {
			guardedAPI(limits) + "  - {name: backpressure-go, route: c, config: {namespace: guarded, priority: 1, " +
				"" + limits + "}}\n", "/c", "alice",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := loadGuarded(t, c.config)
			g.occupy(1, "/a", "apikey: alice")
			release := g.occupy(1, "/a", "apikey: alice") // nothing is set aside for the high lane
			low := g.queue(0, "/a", "apikey: alice", "X-Consumer-Groups: premium")
			high := g.queue(1, c.path+"?hold", "apikey: "+c.key)

			release()
			g.await(1, "decisions_total", "priority=1", "outcome=delayed")
			if len(low) > 0 {
				t.Fatalf("the low lane went first: %v", <-low)
			}
			close(<-g.held)
			g.expectAnswer(high, 200)
			g.expectAnswer(low, 200)
		})
	}
}

func TestBackpressurePermitsComeBackHoweverARequestEnds(t *testing.T) {
	g := loadGuarded(t, `
services:
  - {name: first, url: "http://upstream:8080", retries: 0, routes: [{name: a, paths: [/a]}, {name: closed,
    paths: [/closed]}]}
  - {name: hasty, url: "http://upstream:8080", retries: 0, read_timeout: 100, routes: [{name: hasty, paths: [/hasty]}]}
plugins:
  - {name: backpressure-go, config: {max_concurrent: 2, abort_grace: 200}}
  - {name: request-termination, route: closed, config: {status_code: 502}}
`)
	g.Get("/closed").Expect(502)
	g.await(1, "upstream_results_total", "result=not_sent")
	g.Get("/a?crash").Expect(502)
	g.await(1, "upstream_results_total", "result=failed")
	g.Get("/hasty?delay=3s").Expect(504)
	g.await(1, "upstream_results_total", "result=timed_out")
	g.await(0, "in_flight")

	conn, err := net.Dial("tcp", strings.TrimPrefix(g.Nodes[0].URL, "http://"))
	g.Must(err)
	fmt.Fprint(conn, "GET /a?hold HTTP/1.1\r\nHost: gateway\r\n\r\n")
	<-g.held
	conn.Close()
	g.await(1, "upstream_results_total", "result=aborted")

	g.expectPermits(2, "/a")
	g.await(0, "expired_permits_total")
}

func TestBackpressurePermitsSurviveAConfigChange(t *testing.T) {
	g := loadGuarded(t, guardedAPI("max_concurrent: 2"))
	before := g.expectPermits(2, "/a")
	g.Load(g.aimed(guardedAPI("max_concurrent: 3")))
	after := g.expectPermits(1, "/a")

	g.Load(g.aimed(guardedAPI("max_concurrent: 3, strategy: local")))
	before()
	g.Load(g.aimed(openAPI(hourly(9))))
	after()
	g.Load(g.aimed(guardedAPI("max_concurrent: 3")))
	g.expectPermits(3, "/a")
}

func TestBackpressurePermitsSurviveTheServersRestart(t *testing.T) {
	inParallel(t)
	g := loadGuarded(t, guardedAPI("max_concurrent: 2"))
	release := g.occupy(2, "/a")
	g.Nodes[0].Backpressure.Kill()
	// Prolong the leases, so that only a release can end the killed server's.
	const held = "rl:permits1:{guarded::}:held"
	for _, permit := range g.Redis.Client().ZRange(t.Context(), held, 0, -1).Val() {
		g.Must(g.Redis.Client().ZIncrBy(t.Context(), held, float64(time.Hour.Milliseconds()), permit).Err())
	}
	g.Must(g.Nodes[0].Backpressure.Start())
	g.On(0).Get("/a").Expect(503)
	release()
	g.expectPermits(2, "/a")
}

func TestBackpressurePermitsExpire(t *testing.T) {
	g := loadGuarded(t, guardedAPI("max_concurrent: 1, max_hold: 200, max_wait: 30000"))
	g.occupy(1, "/a")
	g.await(1, "expired_permits_total")
	g.Get("/a").Expect(200)
}

func TestBackpressureRunsAfterTheRateLimiter(t *testing.T) {
	g := loadGuarded(t, guardedAPI("max_concurrent: 9")+"  - {name: rate-limiting-go, config: {"+hourly(2)+"}}\n")
	g.ExpectAdmitted(2, "/a")
	g.await(2, "decisions_total")
}

func TestBackpressureWithoutRedis(t *testing.T) {
	g := loadGuarded(t, guardedAPI("max_concurrent: 4")+
		"  - {name: backpressure-go, route: c, config: {max_concurrent: 4, fault_tolerant: false}}\n")
	g.Eventually("each node knows of the other", func() bool {
		g.Get("/a")
		return g.Metric("backpressure_nodes") == 4
	})
	g.Redis.Kill()
	release := g.expectPermits(4, "/a")
	expectMessage(t, g.Get("/c").Expect(503, "Retry-After: 1"), "Backpressure is unavailable")
	g.await(2, "degraded")

	g.Must(g.Redis.Restart())
	g.await(0, "degraded")
	g.expectPermits(4, "/c")
	release()
	g.expectPermits(4, "/a")
}

func TestBackpressureAdaptsToLatency(t *testing.T) {
	inParallel(t)
	g := loadGuarded(t, guardedAPI("max_concurrent: 8, min_concurrent: 2, latency_target: 150"))
	limitOn := func(node int) float64 { return g.On(node).Metric("backpressure_limit") }
	g.Eventually("the limit shrinks", func() bool {
		g.Nodes[0].Flood(8, 8, get("/a?delay=400ms"))
		return limitOn(0) == 2
	})
	g.Eventually("the other node follows", func() bool { g.Flood(2, 2, get("/a?delay=400ms")); return limitOn(1) == 2 })
	g.expectPermits(2, "/a")()
	g.Eventually("the limit grows back", func() bool { g.Flood(40, 2, get("/a")); return limitOn(0) == 8 })
}

func TestBackpressureBreaker(t *testing.T) {
	inParallel(t)
	g := loadGuarded(t, guardedAPI("max_concurrent: 50, breaker: {failures: 3, probe_interval: 2000, ramp: 300}")+`
  - {name: request-termination, route: b, config: {status_code: 503, message: closed}}
  - {name: rate-limiting-go, route: c, config: {error_code: 503, `+hourly(1)+`}}
`)
	node := g.On(0)
	expectStatuses(t, node.Send(5, "/b"), harness.Tally{503: 5})
	expectStatuses(t, node.Send(5, "/c"), harness.Tally{200: 1, 503: 4})
	expectStatuses(t, node.Send(5, "/a?status=404"), harness.Tally{404: 5})
	g.await(11, "upstream_results_total")
	g.await(0, "breaker_state")

	for _, failure := range []string{"/a?status=500", "/a?crash", "/a?status=504"} {
		node.Get(failure)
	}
	g.await(2, "breaker_state")
	before, start := g.arrived.Load(), time.Now()
	node.Send(20, "/a?status=500")
	if got, most := g.arrived.Load()-before, 1+int64(time.Since(start)/(2*time.Second)); got > most {
		t.Errorf("%d requests reached the failing upstream, want at most %d", got, most)
	}
	if !strings.Contains(g.KongLog(), "the breaker has opened") {
		t.Error("Kong's log does not say that the breaker has opened")
	}

	g.Eventually("a probe passes", func() bool { return node.Get("/a").Status == 200 })
	g.await(0, "breaker_state")
	expectStatuses(t, node.Send(20, "/a"), harness.Tally{200: 20})
}

func TestBackpressureConfigIsCheckedByKong(t *testing.T) {
	gatewaytest.NeedKong(t)
	gw := gatewaytest.Load(t, guardedAPI("max_concurrent: 1"))
	for fields, want := range map[string]string{
		"max_rate: 5":                               "max_concurrent",
		"max_concurrent: 1, max_hold: 60":           "milliseconds",
		"max_concurrent: 1, lanes: [{priority: 1}]": "a lane needs groups or routes",
	} {
		if err := gw.Stack.Load(guardedAPI(fields)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want one with %q", fields, err, want)
		}
	}
	gw.Load(guardedAPI("max_concurrent: 1, breaker: null, lanes: null, max_hold: null, redis: null"))
	gw.Get("/a").Expect(200)
}

func TestBackpressureInShippedKongYML(t *testing.T) {
	loadGuarded(t, gatewaytest.File(t, "kong/kong.yml")).expectPermits(3, "/reports")
}

func TestExampleBackpressure(t *testing.T) {
	inParallel(t)
	config := example(t, "backpressure.yml")
	t.Run("50 in flight, and reports shed first", func(t *testing.T) {
		g := loadGuarded(t, config)
		g.occupy(49, "/reports")
		release := g.expectPermits(1, "/reports")
		payment := make(chan harness.Response, 1)
		go func() { payment <- g.Nodes[0].Get("/payments") }()
		g.Eventually("the payment waits", func() bool {
			return g.Metric("backpressure_held_requests") == 1 || len(payment) > 0
		})
		release()
		if r := <-payment; r.Status != 200 && r.Took < time.Second { // a busy machine can outlast priority_wait
			t.Errorf("the payment got %v", r)
		}
	})
	t.Run("less while slow", func(t *testing.T) {
		g := loadGuarded(t, config)
		g.Eventually("the limit shrinks", func() bool {
			g.Flood(50, 50, get("/payments?delay=600ms"))
			return g.On(0).Metric("backpressure_limit") < 50
		})
	})
	t.Run("next to nothing while failing", func(t *testing.T) {
		g := loadGuarded(t, config)
		g.Send(20, "/payments?status=500")
		g.await(4, "breaker_state")
		start := time.Now()
		if got := g.Send(40, "/payments?status=500"); got[500] > 2+2*int(time.Since(start).Seconds()) {
			t.Errorf("statuses %v, want a probe a second from each node", got)
		}
	})
}

func TestBackpressureBreakerShutsOutOnlyTheClientThatFails(t *testing.T) {
	inParallel(t)
	g := loadGuarded(t, keyedGuardedAPI("max_concurrent: 50, identifier: consumer, breaker: {probe_interval: 60000}"))
	node := g.On(0)
	expectStatuses(t, node.Send(10, "/a?status=500", "apikey: alice"), harness.Tally{500: 10})
	g.await(10, "upstream_results_total")

	node.Get("/a", "apikey: alice").Expect(503)
	node.Get("/a", "apikey: bob").Expect(200)
	g.await(0, "breaker_state")
}

func TestBackpressureSlowsOnlyTheClientThatIsSlow(t *testing.T) {
	inParallel(t)
	g := loadGuarded(t, keyedGuardedAPI("max_concurrent: 12, min_concurrent: 6, latency_target: 100, "+
		"identifier: consumer, max_wait: 0"))
	g.Eventually("alice's limit shrinks", func() bool {
		g.await(0, "in_flight")
		return g.Nodes[0].Flood(10, 10, get("/a?delay=400ms", "apikey: alice"))[503] > 0
	})
	g.expectPermits(12, "/a", "apikey: bob")()
}

func TestBackpressureBreakerReadsGRPCStatuses(t *testing.T) {
	gw, expect := startGRPC(t, harness.Options{Backpressure: true}, `
  - {name: backpressure-go, config: {max_concurrent: 5, breaker: {failures: 2, probe_interval: 60000}}}`)
	awaitResults := func(want float64, result string) {
		gw.Eventually("the results are in", func() bool {
			return gw.Metric("backpressure_upstream_results_total", "result="+result) == want
		})
	}
	const ok, cancelled, notFound, unavailable = "0", "1", "5", "14"
	expect("trailer-0", ok)
	expect("header-1", cancelled)
	expect("header-5", notFound)
	awaitResults(3, "answered")

	expect("header-14", unavailable)
	if gw.Nodes[0].FrontEnd == harness.Bridge {
		expect("trailer-14", unavailable)
	} else {
		expect("header-14", unavailable)
	}
	awaitResults(2, "failed")
	expect("trailer-0", unavailable)
}

func TestBackpressureWaitersThatLeaveFreeTheQueue(t *testing.T) {
	gatewaytest.NeedBridge(t)
	g := loadGuarded(t, guardedAPI("max_concurrent: 1, max_queue: 2, max_wait: 30000, strategy: local"))
	release := g.occupy(1, "/a")
	for range 2 {
		g.Nodes[0].Do(harness.Request{Path: "/a", Timeout: 300 * time.Millisecond})
	}
	g.await(2, "decisions_total", "outcome=abandoned")

	answer := g.queue(0, "/a")
	release()
	g.expectAnswer(answer, 200)
	if arrived := g.arrived.Load(); arrived != 2 {
		t.Errorf("%d requests reached the upstream, want 2", arrived)
	}
}
