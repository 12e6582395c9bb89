package spec

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

type replayReport struct {
	Requests, Unreached, Refused, Forbidden int
	RefusedInLog                            int `json:"refused_in_log"`

	Unchecked []string

	Limits []struct {
		Scope   string
		Refused int
		Clients []struct {
			Client  string
			Refused int
		}
	}
}

// advisedFields returns what the report asks to have added to file-log's custom_fields_by_lua.
func (r replayReport) advisedFields() string {
	var fields []string
	for _, line := range r.Unchecked {
		_, field, _ := strings.Cut(line, "custom_fields_by_lua: ")
		fields = append(fields, field)
	}
	return strings.Join(fields, ", ")
}

// fileLog is a global plugin that logs to the named file in the stack's directory.
func fileLog(name, fields string) string {
	return fmt.Sprintf("  - {name: file-log, config: {path: '${DIR}/%s', reopen: true, %s}}\n", name, fields)
}

// awaitLog returns the path of a log once it has so many requests, not counting the harness's own.
func awaitLog(t *testing.T, gw *gatewaytest.Gateway, name string, requests int) string {
	t.Helper()
	var lines [][]byte
	gw.Eventually("every request is logged", func() bool {
		log, _ := os.ReadFile(filepath.Join(gw.Dir, name)) // it may not exist yet
		lines = slices.DeleteFunc(slices.Collect(bytes.Lines(log)), func(line []byte) bool {
			return bytes.Contains(line, []byte(harness.ProbePath[1:])) || !bytes.HasSuffix(line, []byte("\n"))
		})
		return len(lines) >= requests
	})
	path := filepath.Join(t.TempDir(), name)
	gw.Must(os.WriteFile(path, bytes.Join(lines, nil), 0o600))
	return path
}

// With windows of an hour no timing matters, so the prediction must be exact.
func TestReplayPredictsEachScopeAndIdentity(t *testing.T) {
	const config = `
services:
  - name: shop
    url: http://upstream:8080
    plugins: [{name: key-auth}, LIMIT(limit: [6], group_limits: [{group: premium, limit: [15], window_size: [3600]}])]
    routes:
      - {name: a, paths: [/a]}
      - paths: [/unnamed]
        methods: [GET, POST]
        plugins: [LIMIT(limit: [7], window_type: token_bucket, bypass: {ips: [192.0.2.1/32]})]
      - name: tenants
        paths: [/tenants]
        plugins: [LIMIT(limit: [4], window_type: fixed, identifier: header, header_name: X-Tenant,
          on_missing_identifier: reject)]
  - url: http://upstream:8080/open
    routes: [{name: open, paths: [/open]}]
    plugins:
      - LIMIT(limit: [40], window_type: sliding_log, identifier: ip, rules: [{name: costly, identifier: route,
          methods: [POST], path_prefix: /open/costly, cost: 3, limit: [20], window_size: [3600]}])
` + customers + `
plugins:
  - {name: rate-limiting-go, ENABLED, consumer: bob, route: a, config: {limit: [2], window_size: [3600]}}
`
	render := func(enabled bool) string {
		text := regexp.MustCompile(`LIMIT\(([^)]*)\)`).ReplaceAllString(config,
			"{name: rate-limiting-go, ENABLED, config: {window_size: [3600], $1}}")
		return strings.ReplaceAll(text, "ENABLED", fmt.Sprint("enabled: ", enabled))
	}
	const requests = 500
	send := func(gw *gatewaytest.Gateway) harness.Tally {
		random, tally := rand.New(rand.NewPCG(1, 2)), harness.Tally{}
		oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		for range requests {
			tally[gw.Do(harness.Request{
				Method: oneOf("GET", "POST"),
				Path:   oneOf("/a", "/unnamed", "/tenants", "/open?costly", "/open/x/../%63ostly", "/nowhere"),
				Headers: []string{
					"apikey: " + oneOf("alice", "alice-2", "bob", "pam", "wrong"),
					fromIP(oneOf("192.0.2.1", "2001:db8::1", "2001:db8::2")),
					oneOf("X-Tenant: acme", "x-tenant: zenith", "X-Other: 1"),
				},
			}).Status]++
		}
		return tally
	}

	gw := gatewaytest.Load(t, render(false)+fileLog("before.log", ""))
	send(gw)
	file := kongFile(t, strings.ReplaceAll(render(true), "upstream:8080", gw.UpstreamAddr))
	predicted := ctlJSON[replayReport](t, 0, "replay", "--file", file, awaitLog(t, gw, "before.log", requests))

	gw.Load(render(true) + fileLog("after.log", ""))
	got := send(gw)
	t.Logf("predicted %d refused and %d forbidden; statuses %v", predicted.Refused, predicted.Forbidden, got)
	want := harness.Tally{
		429: predicted.Refused,
		403: predicted.Forbidden,
		200: predicted.Requests - predicted.Refused - predicted.Forbidden,
	}
	unreached := got[401] + got[404]
	delete(got, 401)
	delete(got, 404)
	if !maps.Equal(got, want) || unreached != predicted.Unreached {
		t.Errorf("statuses %v and %d others, predicted %v and %d", got, unreached, want, predicted.Unreached)
	}

	again := ctlJSON[replayReport](t, 1, "replay", "--file", file, "--max-refused", "5",
		awaitLog(t, gw, "after.log", requests))
	if again.Refused != got[429] || again.RefusedInLog != got[429] || again.Forbidden != got[403] {
		t.Errorf("a log that holds the refusals gives %+v", again)
	}
}

func TestReplayReadsClaimsByItsOwnAdvice(t *testing.T) {
	gatewaytest.NeedKong(t)
	field := regexp.MustCompile(`jwt_payload: .*`).FindString(gatewaytest.File(t, "docs/ratelimitctl.md"))
	config := openAPI(hourly(2)+", identifier: jwt_claim") + "  - {name: jwt}\n" +
		fileLog("jwt.log", "custom_fields_by_lua: {"+field+"}") +
		"consumers: [{username: app, jwt_secrets: [{key: issuer, secret: secret}]}]"
	gw := gatewaytest.Load(t, config)
	refused := 0
	for user, count := range map[string]int{"ada": 5, "bea": 3} {
		refused += gw.Send(count, "/a", bearer("issuer", "secret", claims{"sub": user}))[429]
	}
	gw.Get("/a").Expect(401)
	r := ctlJSON[replayReport](t, 0, "replay", "--file", kongFile(t, config), awaitLog(t, gw, "jwt.log", 9))
	if r.Refused != 4 || refused != 4 {
		t.Errorf("Kong refused %d and replay %d, want 4", refused, r.Refused)
	}
}

func TestReplayEvaluatesExpressionsByItsOwnAdvice(t *testing.T) {
	gatewaytest.NeedKong(t)
	const config = `
services: [{name: api, url: "http://upstream:8080", routes: [{name: a, paths: [/a], tags: [paid]}]}]
plugins:
  - name: pre-function
    config:
      access:
        - kong.ctx.shared.cost = tonumber(kong.request.get_query_arg("n"))
        - ngx.ctx.authenticated_groups = kong.request.get_query_arg("staff") and {"staff"}
  - name: rate-limiting-go
    config:
      limit: [6]
      window_size: [3600]
      overage: 1
      expressions:
        condition: '"paid" in route.tags && net.protocol == "http" && authenticated_groups == null'
        custom_key: http.host
        cost: kong.ctx.shared.cost
`
	paths := []string{"/a?n=4", "/a?n=9", "/a", "/a?n=9&staff", "/a?n=2", "/a", "/a?staff"}
	gw := gatewaytest.Load(t, config)
	replay := func(log, fields string, exit int) (report replayReport, refused int) {
		text := strings.Replace(config, "overage:", "namespace: "+log+"\n      overage:", 1)
		gw.Load(text + fileLog(log, "custom_fields_by_lua: {"+fields+"}"))
		for _, path := range paths {
			refused += gw.Send(1, path)[429]
		}
		logged := awaitLog(t, gw, log, len(paths))
		return ctlJSON[replayReport](t, exit, "replay", "--file", kongFile(t, config), logged), refused
	}

	lacking, _ := replay("lacking.log", "", 2)
	advised := lacking.advisedFields()
	if report, refused := replay("advised.log", advised, 0); report.Refused != 2 || refused != 2 {
		t.Errorf("with %q, Kong refused %d and replay %d, want 2", advised, refused, report.Refused)
	}
}

func TestReplayReadsAHiddenCostHeaderByItsOwnAdvice(t *testing.T) {
	gatewaytest.NeedKong(t)
	gw := gatewaytest.Start(t, harness.Options{
		Workers:   1,
		FrontEnds: []harness.FrontEnd{harness.Bridge},
		Upstream:  http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Cost", "4") }),
	})
	const charged = ", identifier: ip, on_reply: {cost_header: X-Cost}"
	replay := func(log, fields string, exit int) replayReport {
		gw.Load(openAPI(hourly(100)+charged) + fileLog(log, "custom_fields_by_lua: {"+fields+"}"))
		for sent := 1; sent <= 3; sent++ {
			gw.Get("/a").Expect(200, "X-Cost: ")
			awaitLog(t, gw, log, sent)
			time.Sleep(5 * time.Millisecond) // the log's times are whole milliseconds
		}
		proposed := kongFile(t, openAPI(hourly(8)+charged))
		return ctlJSON[replayReport](t, exit, "replay", "--file", proposed, awaitLog(t, gw, log, 3))
	}
	advised := replay("hidden.log", "", 2).advisedFields()
	if report := replay("shown.log", advised, 0); report.Refused != 1 {
		t.Errorf("with %s, replay refused %d, want 1", advised, report.Refused)
	}
}

// Here windows pass and buckets refill, and the upstream's delays shuffle the log. The log is of the
// very requests that Kong limited, since a busy machine cannot send the same traffic twice.
func TestReplayPredictsShortWindows(t *testing.T) {
	gatewaytest.NeedKong(t)
	const (
		length   = 20 * time.Second
		perRoute = 1600
	)
	limits := map[string]string{
		"sliding":      "window_type: sliding",
		"fixed":        "window_type: fixed",
		"sliding_log":  "window_type: sliding_log",
		"token_bucket": "window_type: token_bucket, burst_size: [8]",
		"leaky_bucket": "window_type: leaky_bucket, burst_size: [4]",
		"throttling":   "throttling: {enabled: true, interval: 1, retry_times: 2, queue_limit: 1000}",
	}
	routes := slices.Sorted(maps.Keys(limits))
	config := "services:\n  - name: api\n    url: http://upstream:8080\n    routes:\n"
	for _, route := range routes {
		config += fmt.Sprintf("      - {name: %s, paths: [/%[1]s/], plugins: [{name: rate-limiting-go, config: "+
			"{limit: [20], window_size: [2], identifier: ip, %s%s}}]}\n", route, limits[route], patientRedis)
	}
	config += "plugins:\n" + fileLog("short.log", "")

	type planned struct {
		at             time.Duration
		route          string
		client, answer int // the upstream answers after so many milliseconds
	}
	var traffic []planned
	random := rand.New(rand.NewPCG(3, 4))
	for _, route := range routes {
		for range perRoute { // client 0 sends half of all, client 1 a quarter, and so on
			at := time.Duration(random.Int64N(int64(length)))
			client := int(-math.Log2(1 - random.Float64()))
			answer := int(100 * random.ExpFloat64())
			traffic = append(traffic, planned{at: at, route: route, client: client, answer: answer})
		}
	}
	slices.SortFunc(traffic, func(a, b planned) int { return cmp.Compare(a.at, b.at) })

	gw := gatewaytest.Start(t, harness.Options{
		Nodes: 2, Redis: true, TrustedIPs: "127.0.0.1", Config: config,
		Upstream: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			delay, _ := time.ParseDuration(r.URL.RawQuery) // none for the harness's own requests
			time.Sleep(delay)
		}),
	})
	var wg sync.WaitGroup
	var mu sync.Mutex
	refused := map[string]int{}
	start := time.Now()
	for i, p := range traffic {
		time.Sleep(time.Until(start.Add(p.at)))
		wg.Go(func() {
			r := gw.Nodes[i%2].Get(fmt.Sprintf("/%s/?%dms", p.route, p.answer),
				fromIP(fmt.Sprint("192.0.2.", p.client)))
			mu.Lock()
			defer mu.Unlock()
			if r.Status == http.StatusTooManyRequests {
				refused["route "+p.route]++
			}
		})
	}
	wg.Wait()

	predicted := ctlJSON[replayReport](t, 0, "replay", "--file", kongFile(t, config),
		awaitLog(t, gw, "short.log", len(traffic)))
	if len(predicted.Limits) != len(routes) {
		t.Fatalf("replay reports %d limits, want %d", len(predicted.Limits), len(routes))
	}
	for _, limit := range predicted.Limits {
		got := refused[limit.Scope]
		off := 100 * float64(limit.Refused-got) / float64(got)
		t.Logf("%s: of %d, predicted %d refused and Kong refused %d (%+.2f%%)",
			limit.Scope, perRoute, limit.Refused, got, off)
		if !(math.Abs(off) <= 1) {
			t.Error("want the prediction within 1%")
		}
	}
}
