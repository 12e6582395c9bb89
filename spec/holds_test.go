package spec

import (
	"slices"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func awaitHeld(gw *gatewaytest.Gateway, count float64) {
	gw.Eventually("the requests are held", func() bool { return gw.Metric("rate_limiting_held_requests") == count })
}

// Each of these admits one request from an address, and holds the next two for an hour or more.
var endlessHolds = map[string]string{
	"throttling":   hourly(1) + ", identifier: ip, throttling: {enabled: true, interval: 3600, queue_limit: 2}",
	"leaky bucket": hourly(1) + ", identifier: ip, window_type: leaky_bucket, burst_size: [2]",
}

func TestLeakyBucketPacesRequestsAcrossNodes(t *testing.T) {
	inParallel(t)
	inRedisModes(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t,
			openAPI("limit: [5], window_size: [1], window_type: leaky_bucket, burst_size: [5]"+mode))
		start := time.Now()
		expectPaced(t, start, 200*time.Millisecond, together(gw.Nodes, 6, get("/a"))())
	})
}

func TestThrottlingAdmitsOnceThereIsRoom(t *testing.T) {
	inParallel(t)
	inEachMode(t, func(t *testing.T, mode string) {
		gw := gatewaytest.Load(t, openAPI(`limit: [2], window_size: [1], window_type: token_bucket, burst_size: [1],
      throttling: {enabled: true, interval: 0.1, retry_times: 100}`+mode)).On(0)
		start := time.Now()
		expectPaced(t, start, 500*time.Millisecond, together(gw.Nodes, 3, get("/a"))())
	})
}

func TestThrottlingRefusesAfterItsLastTry(t *testing.T) {
	log := newAuditFile()
	gw := gatewaytest.Load(t, log.addedTo(openAPI(hourly(1)+
		", disable_penalty: false, throttling: {enabled: true, interval: 0.1, retry_times: 3}")))
	if r := gw.ExpectAdmitted(1, "/a").ExpectBetween("Retry-After", 1, 7200); r.Took < 300*time.Millisecond {
		t.Errorf("refused after %v, before three tries", r.Took)
	}
	if r := log.await(t, gw, 1)[0]; r.Count != 2 {
		t.Errorf("the count is %d, want 2: one admission and one penalty for all the tries", r.Count)
	}
	awaitHeld(gw, 0)
}

func TestQueuesAreBoundedAndShutdownEmptiesThem(t *testing.T) {
	for name, fields := range endlessHolds {
		t.Run(name, func(t *testing.T) {
			// A namespace gets half.
			gw := gatewaytest.Start(
				t,
				harness.Options{
					Config:      openAPI(fields),
					TrustedIPs:  "127.0.0.1",
					ServerFlags: []string{"-max-held", "6"},
				},
			)
			first, second := fromIP("192.0.2.1"), fromIP("192.0.2.2")

			gw.Get("/a", first).Expect(200)
			heldFirst := together(gw.Nodes, 2, get("/a", first))
			awaitHeld(gw, 2)
			gw.Get("/a", first).Expect(429) // its counter's queue is full

			gw.Get("/a", second).Expect(200)
			heldSecond := together(gw.Nodes, 1, get("/a", second))
			awaitHeld(gw, 3)
			gw.Get("/a", second).Expect(429)              // the server's is
			gw.Get("/a", fromIP("192.0.2.3")).Expect(200) // which stops nobody who need not wait

			gw.Must(gw.Nodes[0].Limiter.Stop())
			for _, r := range slices.Concat(heldFirst(), heldSecond()) {
				if r.Status != 429 || r.Int("Retry-After") < 1 {
					t.Errorf("want a held request refused at shutdown, got %v", r)
				}
			}
		})
	}
}

func TestOneRouteCannotHoldEveryPlace(t *testing.T) {
	const throttled = "limit: [1], window_size: [3600], identifier: ip, throttling: {enabled: true, interval: 600, " +
		"queue_limit: 100}"
	gw := gatewaytest.Start(t, harness.Options{ServerFlags: []string{"-max-held", "8"}, Config: `
services:
  - url: http://upstream:8080
    routes:
      - {name: a, paths: [/a], plugins: [{name: rate-limiting-go, config: {` + throttled + `}}]}
      - {name: b, paths: [/b], plugins: [{name: rate-limiting-go, config: {` + throttled + `}}]}`})
	gw.Get("/a").Expect(200)
	flood := together(gw.Nodes, 20, get("/a"))
	gw.Eventually("all but half of the places' worth are refused", func() bool {
		return gw.Metric("rate_limiting_decisions_total", "outcome=limited") == 16
	})

	gw.Get("/b").Expect(200)
	other := together(gw.Nodes, 1, get("/b"))
	awaitHeld(gw, 5)
	gw.Must(gw.Nodes[0].Limiter.Stop())
	flood()
	other()
}

func TestDryRunHoldsNothing(t *testing.T) {
	for name, fields := range endlessHolds {
		t.Run(name, func(t *testing.T) {
			gw := gatewaytest.Load(t, openAPI(fields+", dry_run: true"))
			expectStatuses(t, gw.Send(5, "/a"), harness.Tally{200: 5})
		})
	}
}

func TestAHoldOutlastsKongsSocketTimeout(t *testing.T) {
	gatewaytest.NeedKong(t)
	if testing.Short() {
		t.Skip("takes over a minute")
	}
	gw := gatewaytest.Load(t, openAPI("limit: [1], window_size: [64], window_type: leaky_bucket, burst_size: [1]")+`
  - name: rate-limiting-go
    route: b
    config: {limit: [1], window_size: [62], window_type: token_bucket,
      throttling: {enabled: true, interval: 63, retry_times: 1}}
  - name: rate-limiting-go
    route: c
    config: {limit: [1], window_size: [3600], window_type: token_bucket,
      throttling: {enabled: true, interval: 9, retry_times: 7}}
`)
	want := map[string]int{"/a": 200, "/b": 200, "/c": 429}
	held := map[string]func() []harness.Response{}
	for path := range want {
		gw.Get(path).Expect(200)
		held[path] = together(gw.Nodes, 1, get(path))
	}

	t.Parallel() // the other specs run while these requests wait
	for path, wait := range held {
		if r := wait()[0]; r.Status != want[path] || r.Took < time.Minute {
			t.Errorf("%s: want %d after more than a minute, got after %v: %v", path, want[path], r.Took, r)
		}
	}
	if strings.Contains(gw.KongLog(), "[error]") {
		t.Error("Kong logged an error")
	}
}
