package spec

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestABridgeNodeAndAGoPDKNodeAdmitOneLimit(t *testing.T) {
	gatewaytest.NeedKong(t)
	// Nothing here has a name, so the two must also derive the same namespace and the same identities.
	gw := gatewaytest.Start(
		t,
		harness.Options{Nodes: 2, FrontEnds: []harness.FrontEnd{harness.Bridge, harness.PDK}, Redis: true, Config: `
services:
  - url: http://upstream:8080
    routes:
      - paths: [/a]
        hosts: []
        headers: {x-version: ["1"]}
        plugins:
          - {name: key-auth}
          - name: rate-limiting-go
            config: {` + hourly(100) + `, compound_identifier: [credential, route, service], redis: {timeout: 20000}}
` + customers},
	)
	got := gw.Flood(400, 40, harness.Request{Path: "/a", Headers: []string{"apikey: alice", "X-Version: 1"}})
	if got[200] != 100 || got[429] != 300 {
		t.Errorf("statuses %v, want 100 admitted of 400", got)
	}
	for i, bridged := range []bool{true, false} {
		node := gw.On(i)
		if node.Metric("rate_limiting_bridge_connections") > 0 != bridged ||
			node.Metric("rate_limiting_decisions_total") == 0 {
			t.Errorf("node %d did not take part by its own front end", i)
		}
	}
}

func TestACredentialOfAnyShapeIsLimited(t *testing.T) {
	gatewaytest.NeedKong(t)
	gw := gatewaytest.Load(t, openAPI(hourly(2))+`
  - name: pre-function
    config:
      access:
        - |
          local id = kong.request.get_header("id")
          local entity = { id = tonumber(id) or id, password = "caf\233", expires = ngx.null }
          if kong.request.get_header("consumer") then
            return kong.client.authenticate(entity)
          end
          kong.client.authenticate(nil, entity)`)
	for _, id := range []string{"42", "1234567890123456", "1234567890123457", "caf\xe9", "caf\xe8"} {
		gw.ExpectAdmitted(2, "/a", "Id: "+id)
	}
	gw.ExpectAdmitted(2, "/a", "Id: 42", "Consumer: 1")
}

func TestTheBridgeReplacesTheUpstreamsRateLimitHeaders(t *testing.T) {
	gatewaytest.NeedBridge(t)
	gw := gatewaytest.Start(
		t,
		harness.Options{
			Config: openAPI(hourly(5)),
			Upstream: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("RateLimit-Remaining", "999")
			}),
		},
	)
	gw.Get("/a").Expect(200, "RateLimit-Remaining: 4")
}

func TestTheBridgeDropsAHeldRequestWhoseClientHasLeft(t *testing.T) {
	gatewaytest.NeedBridge(t)
	var served atomic.Int64
	gw := gatewaytest.Start(t, harness.Options{
		Config:   openAPI("limit: [1], window_size: [3], window_type: leaky_bucket, burst_size: [5], identifier: ip"),
		Upstream: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) }),
	})
	gw.Get("/a").Expect(200)
	if r := gw.Nodes[0].Do(harness.Request{Path: "/a", Timeout: 500 * time.Millisecond}); r.Err == nil {
		t.Fatalf("want the request held, got %v", r)
	}
	gw.Get("/a").Expect(200) // its turn is after that of the one that left
	if served.Load() != 2 || gw.Metric("rate_limiting_decisions_total", "outcome=abandoned") != 1 {
		t.Errorf("the upstream served %d requests, want 2", served.Load())
	}
}

func TestClientsThatLeaveCrashNoWorkerEvenIfNginxWatchesThem(t *testing.T) {
	gatewaytest.NeedBridge(t)
	gw := gatewaytest.Start(t, harness.Options{
		Workers: 1, KongEnv: []string{"KONG_NGINX_HTTP_LUA_CHECK_CLIENT_ABORT=on"},
		Config: openAPI(hourly(1) + ", identifier: ip, throttling: {enabled: true, interval: 600, queue_limit: 200}"),
	})
	gw.Get("/a").Expect(200)
	gw.Flood(200, 100, harness.Request{Path: "/a", Timeout: 500 * time.Millisecond})
	gw.Eventually("no request is held", func() bool {
		return gw.Metric("rate_limiting_held_requests") == 0 &&
			gw.Metric("rate_limiting_decisions_total", "outcome=abandoned") > 0
	})
	if strings.Contains(gw.KongLog(), "[error]") || strings.Contains(gw.KongLog(), "[alert]") {
		t.Error("Kong has logged an error")
	}
}

func TestAConfigWithAMistakeStillLimitsAndSaysSo(t *testing.T) {
	gatewaytest.NeedPDK(t) // the bridge's schema refuses it
	rule := fmt.Sprintf("{name: twice, identifier: ip, %s}", hourly(2))
	gw := gatewaytest.Load(t, openAPI(hourly(5)+", identifier: ip, rules: ["+rule+", "+rule+"]"))
	gw.ExpectAdmitted(2, "/a")
	if log := gw.KongLog(); !strings.Contains(log, "safest reading") || !strings.Contains(log, "rules") {
		t.Errorf("Kong's log does not name the mistake:\n%s", log)
	}
	gw.Eventually("its requests are counted", func() bool {
		return gw.Metric("rate_limiting_misconfigured_requests_total") == 3
	})
}

func TestNoSpellingOfTheBypassHeaderReachesTheUpstream(t *testing.T) {
	gw := gatewaytest.Load(t, openAPI(hourly(100)+", bypass: {header_name: X-Internal-Caller, header_value: s3cret}"))
	spellings := []string{"X-Internal-Caller", "X_Internal-Caller", "x-internal_caller", "X_INTERNAL_CALLER"}
	var all, padding []string
	for i := range 200 {
		padding = append(padding, fmt.Sprintf("A-%d: x", i))
	}
	for _, name := range spellings {
		all = append(all, name+": s3cret")
	}
	for _, headers := range append(slices.Collect(slices.Chunk(all, 1)), all, append(padding, all...)) {
		r := gw.Get("/a", append(headers, "X-Internal: kept")...).Expect(200)
		if strings.Contains(r.Body, "s3cret") || !strings.Contains(r.Body, "kept") {
			t.Errorf("with %q the upstream got %.500s", headers[len(headers)-1], r.Body)
		}
	}
}
