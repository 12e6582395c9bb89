package bridge

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
)

const limiter, backpressure = "rate-limiting-go", "backpressure-go"

func TestFactsGoOutAndVerdictsComeBack(t *testing.T) {
	r := start(t, limiter,
		`/a: {limit: [1], window_size: [3600], group_limits: [{group: pam, limit: [2], window_size: [3600]}]}`,
		func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("RateLimit-Remaining", "999") })
	r.expect(r.Get("/a", "Consumer: pam"), 200, "RateLimit-Remaining: 1", "X-RateLimit-Limit-Hour: 2")
	// Lua's tostring would give these two numbers the same text.
	for _, consumer := range []string{"1234567890123456", "1234567890123457", "caf\xe9"} {
		r.expect(r.Get("/a", "Consumer: "+consumer), 200, "RateLimit-Remaining: 0")
	}

	refusal := r.expect(r.Get("/a", "Consumer: caf\xe9"), 429)
	var logged struct {
		Record struct {
			Outcome, Consumer, Path string
			Limit                   int
		} `json:"rate_limiting"`
	}
	must(t, json.Unmarshal([]byte(refusal.Header.Get("Audit")), &logged))
	got := logged.Record
	if got.Outcome != "limited" || got.Consumer != "caf\uFFFD" || got.Path != "/a" || got.Limit != 1 ||
		refusal.Body != `{"message":"API rate limit exceeded"}` || refusal.Int("Retry-After") < 1 {
		t.Errorf("got %v", refusal)
	}
}

func TestARareFactTakesASecondTripAndIsChargedOnce(t *testing.T) {
	r := start(t, limiter, `/a: {limit: [3], window_size: [3600], identifier: header, header_name: X-Key}`, nil)
	r.expect(r.Get("/a", "X-Key: a, b"), 200, "RateLimit-Remaining: 2")
	r.expect(r.Get("/a", "X-Key: a, b"), 200, "RateLimit-Remaining: 1")
	r.awaitMetric(2, "rate_limiting_decisions_total")
}

func TestConcurrentRequestsShareOneConnectionAndEachGetsItsOwnVerdict(t *testing.T) {
	r := start(t, limiter, `
/a: {limit: [100], window_size: [3600], identifier: ip}
/held: {limit: [100], window_size: [3600], identifier: ip,
  throttling: {enabled: true, interval: 0.01, retry_times: 1}}`, nil)
	for _, path := range []string{"/a", "/held"} {
		if got := r.Flood(300, 50, harness.Request{Path: path}); !maps.Equal(got, harness.Tally{200: 100, 429: 200}) {
			t.Errorf("%s: statuses %v", path, got)
		}
	}
	r.awaitMetric(1, "rate_limiting_bridge_connections")
}

func TestAHeldRequestIsDroppedWhenItsClientLeaves(t *testing.T) {
	r := start(t, limiter,
		`/a: {limit: [1], window_size: [3600], identifier: ip, throttling: {enabled: true, interval: 600}}`, nil)
	r.expect(r.Get("/a"), 200)
	r.expect(r.Do(harness.Request{Path: "/a", Timeout: time.Second}), 0)
	r.awaitMetric(1, "rate_limiting_decisions_total", "outcome=abandoned")
	r.awaitMetric(0, "rate_limiting_held_requests")
}

func TestASecretThatKongRotatesReachesTheServer(t *testing.T) {
	r := start(t, limiter,
		`/a: {limit: [1], window_size: [3600], identifier: ip, bypass: {header_name: X-Pass, header_value: old}}`, nil)
	r.expect(r.Get("/a"), 200)
	r.expect(r.Get("/a", "X-Pass: old", "Rotate: new"), 200)
	r.eventually("the new secret is accepted", func() bool { return r.Get("/a", "X-Pass: new").Status == 200 })
	r.expect(r.Get("/a", "X-Pass: old"), 429)
}

func TestABurstOfLongBodiesLetsNoRequestPassUnchecked(t *testing.T) {
	r := start(t, limiter, `/a: {limit: [10], window_size: [3600], identifier: body, parameter: user}`,
		func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	got := r.Flood(60, 60, harness.Request{
		Method: http.MethodPost, Path: "/a", Headers: []string{"Content-Type: application/json"},
		Body: `{"user": "alice", "padding": "` + strings.Repeat("x", 900_000) + `"}`,
	})
	if !maps.Equal(got, harness.Tally{200: 10, 429: 50}) {
		t.Errorf("statuses %v", got)
	}
}

func TestAPermitComesBackWithTheReplyOrWhenItsWorkerDies(t *testing.T) {
	r := start(t, backpressure,
		`/a: {max_concurrent: 1, max_hold: 3600000, max_wait: 5000}`, func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "hang" {
				<-r.Context().Done()
			}
		})
	r.expect(r.Get("/a"), 200)
	worker, err := strconv.Atoi(r.expect(r.Get("/a"), 200).Header.Get("Worker"))
	must(t, err)
	r.awaitMetric(2, "backpressure_upstream_results_total", "result=answered")

	go r.Get("/a?hang")
	r.awaitMetric(1, "backpressure_in_flight")
	must(t, syscall.Kill(worker, syscall.SIGKILL))
	r.awaitMetric(0, "backpressure_in_flight")
	r.expect(r.Get("/a"), 200)
}
