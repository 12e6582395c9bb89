package spec

import (
	"fmt"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestExampleKongBundled(t *testing.T) {
	inParallel(t)
	gw := gatewaytest.Load(t, example(t, "kong-bundled.yml"))
	withinAMinute(1010)
	expectQuota(t, gw, 1000, get("/orders", "apikey: alice-key"))
	r := gw.Get("/orders", "apikey: alice-key").Expect(429,
		"X-RateLimit-Remaining-Minute: 0", "X-RateLimit-Remaining-Hour: 19000", "X-RateLimit-Remaining-Month: 999000")
	expectSecondsUntil(t, r, "Retry-After", time.Now().Truncate(time.Minute).Add(time.Minute))
}

func TestExampleEnvoy(t *testing.T) {
	inParallel(t)
	gatewaytest.SkipOnCompose(t, "stalls Redis")
	gw := gatewaytest.Load(t, example(t, "envoy.yml"))
	const acme = "X-Tenant: acme"

	// A busy machine can miss 25 ms by itself. Such a request gets 503, and may have been counted.
	withinAMinute(500)
	got := harness.Tally{}
	gw.Eventually("the quota is used up", func() bool { got[gw.Get("/pay", acme).Status]++; return got[429] > 0 })
	if got[200] > 30 || got[200]+got[503] < 30 {
		t.Errorf("statuses %v, want 30 admitted", got)
	}
	gw.Eventually("the other route refuses too", func() bool { return gw.Get("/basket", acme).Status == 429 })
	gw.Eventually("another tenant passes", func() bool { return gw.Get("/pay", "X-Tenant: other").Status == 200 })

	gw.Must(gw.Redis.Stall())
	for path, status := range map[string]int{"/basket": 200, "/pay": 503} {
		if r := gw.Get(path, acme).Expect(status); r.Took >= 2*time.Second {
			t.Errorf("%s took %v, as with the default timeout", path, r.Took)
		}
	}
}

func TestExampleTyk(t *testing.T) {
	inParallel(t)
	gw := gatewaytest.Load(t, example(t, "tyk.yml"))
	const alice, bob = "apikey: alice-key", "apikey: bob-key"
	withinAMinute(1030)
	expectQuota(t, gw, 100, post("/v1/payments", alice))
	gw.Do(post("/v1/payments", bob)).Expect(429, "RateLimit-Limit: 100")
	expectQuota(t, gw, 100, get("/v1/payments", alice)) // the rest of her 200
	expectQuota(t, gw, 800, get("/v1/payments", bob))   // the rest of the API's 1000
	gw.Get("/v1/orders", bob).Expect(429, "RateLimit-Limit: 1000")
}

func TestExampleNGINX(t *testing.T) {
	inParallel(t)
	const interval = 600 * time.Millisecond
	gw := gatewaytest.Load(t, example(t, "nginx.yml"))

	start := time.Now()
	got := gw.Send(30, "/nodelay", "X-API-Key: one")
	refilled := int(time.Since(start) / interval)
	if got[200] < 21 || got[200] > 21+refilled || got[200]+got[429] != 30 {
		t.Errorf("statuses %v, want 21 admitted and at most %d more", got, refilled)
	}
	gw.Get("/nodelay", "X-API-Key: two").Expect(200, "RateLimit-Remaining: 20")

	start = time.Now()
	expectPaced(t, start, interval, together(gw.Nodes, 4, get("/paced", "X-API-Key: one"))())
}

func TestExampleAPIConnect(t *testing.T) {
	inParallel(t)
	gw := gatewaytest.Load(t, example(t, "api-connect.yml"))
	const web, mobile = "apikey: alice-web", "apikey: alice-mobile"
	// untilRefusedBy counts admissions until a minute's limit refuses, waiting out the burst limit.
	untilRefusedBy := func(limit int, r harness.Request) (admitted int) {
		perSecond := map[int64]int{}
		for {
			resp := gw.Do(r)
			switch {
			case resp.Status == 200:
				admitted++
				if second := resp.Sent.Unix(); second == resp.Sent.Add(resp.Took).Unix() {
					perSecond[second]++
					if perSecond[second] > 20 {
						t.Fatal("more than 20 passed in one second")
					}
				}
			case resp.Int("RateLimit-Limit") == 20:
				harness.NextWindow(time.Second)
			default:
				resp.Expect(429, fmt.Sprint("RateLimit-Limit: ", limit))
				return admitted
			}
		}
	}

	harness.AvoidEdge(time.Minute, 20*time.Second)
	posts, gets := untilRefusedBy(50, post("/quotes", web)), untilRefusedBy(100, get("/quotes", mobile))
	if posts != 50 || gets != 50 {
		t.Errorf("%d POSTs and then %d GETs passed, want 50 of each", posts, gets)
	}
	gw.Get("/quotes", "apikey: bob-key").Expect(200, "X-RateLimit-Limit-Minute: 300", "X-RateLimit-Limit-Second: 20")

	expectStatuses(t, gw.Flood(110, 8, get("/rates", web)), harness.Tally{200: 110})
	gw.Get("/rates", web).Expect(200, "RateLimit-Remaining: 0")
	if n := gw.Metric("rate_limiting_decisions_total", "outcome=dry_run"); n > 0 {
		t.Errorf("%v requests past the soft limit were not counted", n)
	}
}
