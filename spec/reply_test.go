package spec

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestTheUpstreamNamesTheCostInAHeaderThatClientsNeverSee(t *testing.T) {
	m := newMeter(t, answerAsAsked, 1000, "on_reply: {cost_header: X-Cost, reserve: 10}")
	costs := map[string]int{
		"250":                  250,
		"3":                    3,
		"0":                    0,
		"a=40":                 10,
		"-5":                   10,
		"1.5":                  10,
		"NaN":                  10,
		"99999999999999999999": 10,
		"":                     10,
	}
	for header := range costs {
		m.Get("/metered", "Client: c"+header, "Want-Cost: "+header).Expect(200, "X-Cost:", "RateLimit-Remaining: 990")
	}
	awaitSettled(m.Gateway, 3, "reported")
	awaitSettled(m.Gateway, 6, "reserve")
	for header, want := range costs {
		m.expectUsed("c"+header, want)
	}

	m.Nodes[0].Limiter.Kill()
	m.On(0).Get("/metered", "Client: c", "Want-Cost: 7").Expect(200, "X-Cost:")
}

func TestACostPastTheLimitIsChargedAndEndsWithItsWindow(t *testing.T) {
	gw := loadWithUpstream(t, answerAsAsked,
		openAPI("window_type: fixed, limit: [10], window_size: [2], on_reply: {cost_header: X-Cost}"))
	harness.AvoidEdge(2*time.Second, 1800*time.Millisecond)
	gw.Get("/a", "Want-Cost: 1000000000000").Expect(200)
	awaitSettled(gw, 1, "reported")
	gw.Get("/a").Expect(429).ExpectBetween("Retry-After", 1, 2)
	harness.NextWindow(2 * time.Second)
	gw.Get("/a").Expect(200, "RateLimit-Remaining: 9")
}

func TestReservesStopConcurrentRequestsFromOvershooting(t *testing.T) {
	var arrived atomic.Int64
	release := make(chan struct{})
	m := newMeter(t, func(w http.ResponseWriter, r *http.Request) {
		arrived.Add(1)
		select {
		case <-release:
		case <-r.Context().Done():
		}
		answerAsAsked(w, r)
	}, 1000, "on_reply: {cost_header: X-Cost, reserve: 250}")

	wait := together(m.Nodes, 30, get("/metered", "Client: alice", "Want-Cost: 250"))
	m.Eventually("all are decided before any reply", func() bool {
		return float64(arrived.Load())+m.Metric("rate_limiting_decisions_total", "outcome=limited") == 30
	})
	close(release)
	expectStatuses(t, statusesOf(wait()), harness.Tally{200: 4, 429: 26})
	awaitSettled(m.Gateway, 4, "reported")
	m.expectUsed("alice", 1000)
}

func TestOnlyTheListedStatusesCost(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string) {
		gw := loadWithUpstream(t, answerAsAsked, openAPI(hourly(3)+`, on_reply: {statuses: ["2xx", "404"]}`+mode)).On(0)
		for i, status := range []int{500, 400, 503, 401} {
			gw.Get("/a", wantStatus(status)).Expect(status)
			awaitSettled(gw, i+1, "free")
		}
		gw.Get("/a", wantStatus(404)).Expect(404)
		gw.ExpectAdmitted(2, "/a")
	})
}

func TestAReplyThatNeverComesLeavesTheReserveCharged(t *testing.T) {
	m := newMeter(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		1000, `on_reply: {statuses: ["2xx"], cost_header: X-Cost, reserve: 40}`)
	r := m.Nodes[0].Do(harness.Request{Path: "/metered", Headers: []string{"Client: alice"}, Timeout: time.Second})
	if r.Err == nil {
		t.Fatalf("got an answer: %v", r)
	}
	awaitSettled(m.Gateway, 1, "no_reply")
	m.expectUsed("alice", 40)
}

func TestABanHoldsOnEveryNodeUntilItEnds(t *testing.T) {
	log := newAuditFile()
	gw := gatewaytest.Load(t,
		log.addedTo(openAPI("namespace: bans, window_type: fixed, limit: [2], window_size: [1], ban_seconds: 3")))
	harness.NextWindow(time.Second)
	first := gw.ExpectAdmitted(2, "/a").Expect(429, "Retry-After: 3")

	harness.NextWindow(time.Second) // the limit has room again
	gw.Get("/a").Expect(429).ExpectBetween("Retry-After", 1, 3)
	gw.Get("/a").Expect(429).ExpectBetween("Retry-After", 1, 3)
	gw.Get("/a", fromIP("203.0.113.9")).Expect(200)
	if started := gw.Metric("rate_limiting_bans_total", "namespace=bans"); started != 1 {
		t.Errorf("bans_total is %v, want 1", started)
	}
	if refused := gw.Metric("rate_limiting_banned_requests_total", "namespace=bans"); refused != 3 {
		t.Errorf("banned_requests_total is %v, want 3", refused)
	}
	bans := map[string]int{}
	for _, record := range log.await(t, gw, 3) {
		bans[record.Ban]++
	}
	if bans["started"] != 1 || bans["active"] != 2 {
		t.Errorf("the audit records have the bans %v, want 1 started and 2 active", bans)
	}

	time.Sleep(time.Until(answeredAt(first.Response).Add(3 * time.Second))) // the refusals have not lengthened it
	gw.Get("/a").Expect(200)
	gw.Get("/a").Expect(200)
}

func TestAClientThatStopsAtTheLimitIsBanned(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string) {
		gw := loadWithUpstream(t, answerAsAsked, openAPI(
			`limit: [3], window_size: [2], window_type: fixed, ban_seconds: 3600, `+
				`on_reply: {statuses: ["401"], reserve: 0}`+mode)).On(0)
		harness.NextWindow(2 * time.Second)
		expectStatuses(t, gw.Send(3, "/a", wantStatus(401)), harness.Tally{401: 3})
		awaitSettled(gw, 3, "fixed")
		harness.NextWindow(2 * time.Second) // the limit has room again
		gw.Get("/a").Expect(429).ExpectBetween("Retry-After", 3500, 3600)
	})
}

func TestAReplyThatIsSettledDuringABanLeavesIt(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode string) {
		arrived, release := make(chan struct{}), make(chan struct{})
		gw := loadWithUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			close(arrived)
			select {
			case <-release:
			case <-r.Context().Done():
			}
			answerAsAsked(w, r)
		}, openAPI(hourly(1)+`, ban_seconds: 7200, on_reply: {statuses: ["401"]}`+mode)).On(0)

		slow := together(gw.Nodes[:1], 1, get("/a"))
		<-arrived
		gw.Get("/a").Expect(429)
		close(release)
		slow()
		awaitSettled(gw, 1, "free") // the refund has reached Redis
		expectStatuses(t, gw.Send(10, "/a"), harness.Tally{429: 10})
	})
}

func TestWhatKongRefusesCostsNothingUnlessStatusesNamesIt(t *testing.T) {
	for statuses, want := range map[string]int{"": 0, `, statuses: ["503"]`: 900} {
		t.Run(statuses, func(t *testing.T) {
			gatewaytest.NeedBridge(t)
			limit := hourly(1000) + ", usage_path: /a/usage, " +
				"on_reply: {cost_header: X-Cost, reserve: 900" + statuses + "}"
			shedding := "\nplugins:\n  - {name: request-termination, config: {status_code: 503}}\n"
			gw := gatewaytest.Load(t, strings.Replace(openAPI(limit), "\nplugins:\n", shedding, 1))
			gw.Get("/a").Expect(503)
			awaitSettled(gw, 1, map[int]string{0: "free", 900: "reserve"}[want])
			if usage := gw.Get("/a/usage").Body; !strings.Contains(usage, fmt.Sprintf(`"used":%d,`, want)) {
				t.Errorf("got %s, want %d used", usage, want)
			}
		})
	}
}

func TestAWebSocketSessionCostsTheReserve(t *testing.T) {
	accept := func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err == nil {
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			conn.Close()
		}
	}
	for basis, fields := range map[string]string{
		"fixed":   `cost: 2000, on_reply: {statuses: ["2xx"]}`,
		"reserve": `on_reply: {statuses: ["2xx"], reserve: 2000, llm_tokens: {allow_websocket: true}}`,
	} {
		t.Run(basis, func(t *testing.T) {
			m := newMeter(t, accept, 5000, fields)
			for _, status := range []int{101, 101, 429} {
				m.Get("/metered", "Client: alice", "Connection: Upgrade", "Upgrade: websocket").Expect(status)
			}
			awaitSettled(m.Gateway, 2, basis)
			m.expectUsed("alice", 4000)
		})
	}
}

func TestAGRPCStatusCountsAsItsHTTPStatus(t *testing.T) {
	gatewaytest.NeedBridge(t)
	gw, expect := startGRPC(t, harness.Options{}, `
  - name: rate-limiting-go
    config: {identifier: ip, ban_seconds: 900, on_reply: {statuses: ["401"], reserve: 0}, `+hourly(2)+`}`)
	const ok, unauthenticated, resourceExhausted = "0", "16", "8"
	expect("trailer-0", ok)
	expect("header-16", unauthenticated)
	expect("trailer-16", unauthenticated)
	awaitSettled(gw, 2, "fixed")
	expect("trailer-0", resourceExhausted)
}
