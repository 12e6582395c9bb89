package ratelimit_test

import (
	"maps"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/memory"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A gate is an engine with a store of its own, and one client.
type gate struct {
	*ratelimit.Engine
	t       testing.TB
	settled []ratelimit.Settlement
}

func newGate(t testing.TB, fields string) *gate {
	t.Helper()
	cfg, err := config.Parse(
		[]byte(`{"namespace": "api", "identifier": "ip", "window_type": "fixed", "usage_path": "/usage", `+fields+`}`),
		"",
	)
	if err != nil || len(cfg.Problems) > 0 {
		t.Fatal(err, cfg)
	}
	g, store := &gate{t: t}, memory.New(memory.Options{})
	g.Engine = ratelimit.NewEngine(cfg, ratelimit.Options{
		Store: func() limiter.Store { return store }, Queues: ratelimit.NewQueues(10),
		Settled: func(s ratelimit.Settlement) { g.settled = append(g.settled, s) },
	})
	return g
}

// An answer is a verdict with its headers and its audit record in one map.
type answer struct {
	engine.Verdict
	fields map[string]string
}

func (g *gate) get(path string) answer {
	g.t.Helper()
	return g.send(facts.Map{facts.Path: path, facts.Method: "GET"})
}

func (g *gate) send(source facts.Map) answer {
	g.t.Helper()
	source[facts.IP] = "192.0.2.1"
	request := g.Begin(source)
	defer request.End()
	v, err := request.Decide(g.t.Context())
	if err != nil {
		g.t.Fatal(err)
	}
	a := answer{*v, map[string]string{}}
	for _, fields := range []engine.Fields{v.Headers, v.Audit.Fields} {
		for _, f := range fields {
			a.fields[f.Name] = string(f.AppendValue(nil))
		}
	}
	return a
}

// expect sends a request, and checks its status (0 if it goes on) and fields, each "name=value".
func (g *gate) expect(status int, fields ...string) answer {
	g.t.Helper()
	a := g.get("/")
	matches := a.Status == status && a.Wait == 0
	for _, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		matches = matches && a.fields[name] == value
	}
	if !matches {
		g.t.Fatalf("want %d %q, got %d %v", status, fields, a.Status, a.fields)
	}
	return a
}

func (g *gate) finish(a answer, reply facts.Map) {
	g.t.Helper()
	if err := g.Finish(a.Ticket, reply); err != nil {
		g.t.Fatal(err)
	}
}

func replyOf(status string, more ...facts.Map) facts.Map {
	reply := facts.Map{facts.ReplyStatus: status}
	for _, m := range more {
		maps.Copy(reply, m)
	}
	return reply
}

func costHeader(value string) facts.Map { return facts.Map{facts.ReplyHeader("X-Cost"): value} }

func grpcStatus(code string) facts.Map { return facts.Map{facts.ReplyGRPCStatus: code} }

var (
	byKong   = facts.Map{facts.ReplySource: "exit"}
	timedOut = facts.Map{facts.ReplySource: "error", facts.ReplyLatency: "60000"}
)

const thousandAnHour = `"limit": [1000], "window_size": [3600]`

func TestWhatAReplyCosts(t *testing.T) {
	const (
		byStatus = `"statuses": ["2xx", "404"]`
		byHeader = `"cost_header": "X-Cost"`
		byEntry  = byHeader + `, "cost_entry": "videos"`
	)
	for _, c := range []struct {
		onReply string
		reply   facts.Map
		cost    int64
		basis   ratelimit.Basis
	}{
		{byStatus, replyOf("404"), 1, ratelimit.Fixed},
		{byStatus, replyOf("500"), 0, ratelimit.Free},
		{byStatus, replyOf("499"), 10, ratelimit.NoReply},
		{byStatus, facts.Map{}, 10, ratelimit.NoReply},
		{byHeader, replyOf("500", costHeader("250")), 250, ratelimit.Reported},
		{byHeader, replyOf("200", costHeader("0")), 0, ratelimit.Reported},
		{byHeader, replyOf("200", costHeader("1000000000000")), limiter.MaxLimit, ratelimit.Reported},
		{byHeader, replyOf("200", costHeader("1000000000001")), 10, ratelimit.Reserve},
		{byHeader, replyOf("200", costHeader("-1")), 10, ratelimit.Reserve},
		{byHeader, replyOf("200", costHeader("7, 8")), 10, ratelimit.Reserve},
		{byEntry, replyOf("200", costHeader("images=1, videos = 3")), 3, ratelimit.Reported},
		{byEntry, replyOf("200", costHeader("3")), 10, ratelimit.Reserve},
		{byStatus, replyOf("101"), 1, ratelimit.Fixed},
		{byStatus, replyOf("200", grpcStatus("0")), 1, ratelimit.Fixed},
		{byStatus, replyOf("200", grpcStatus("5")), 1, ratelimit.Fixed},
		{byStatus, replyOf("200", grpcStatus("14")), 0, ratelimit.Free},
		{byStatus, replyOf("200", grpcStatus("1")), 0, ratelimit.Free},
		{byStatus, replyOf("200", grpcStatus("99")), 0, ratelimit.Free},
		{byStatus, replyOf("404", byKong), 1, ratelimit.Fixed},
		{byHeader, replyOf("503", byKong), 0, ratelimit.Free},
		{byHeader, replyOf("200", byKong), 10, ratelimit.Reserve},
		{byHeader, replyOf("504", timedOut), 10, ratelimit.Reserve},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := newGate(t, thousandAnHour+`, "on_reply": {"reserve": 10, `+c.onReply+`}`)
			g.finish(g.expect(0, "RateLimit-Remaining=990"), c.reply)
			usage := g.get("/usage").Body
			s := g.settled[0]
			if s.Cost != c.cost || s.Basis != c.basis ||
				!strings.Contains(usage, `"used":`+strconv.FormatInt(c.cost, 10)+",") {
				t.Errorf("%s, %v: settled %+v and reported %s, want %d %s",
					c.onReply, c.reply, s, usage, c.cost, c.basis)
			}
		})
	}
}

func TestOnlyAChargedReserveGetsATicket(t *testing.T) {
	if a := newGate(t, thousandAnHour).expect(0); a.Ticket != "" {
		t.Errorf("a config without on_reply gave the ticket %q", a.Ticket)
	}
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, thousandAnHour+`, "dry_run": true, "on_reply": {"reserve": 1000}`)
		first, second := g.expect(0), g.expect(0, "outcome=dry_run")
		if first.Due != engine.DueAtHead || second.Ticket != "" {
			t.Errorf("got %+v and %+v", first, second)
		}
	})
}

func TestARefundStaysInTheWindowOfItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, thousandAnHour+`, "on_reply": {"reserve": 400, "statuses": ["2xx"]}`)
		slow := g.expect(0)
		time.Sleep(time.Hour)
		g.expect(0, "RateLimit-Remaining=600")
		g.finish(slow, replyOf("500"))
		g.expect(0, "RateLimit-Remaining=200")
	})
}

func TestADamagedTicketChargesNothing(t *testing.T) {
	g := newGate(t, thousandAnHour+`, "on_reply": {"cost_header": "X-Cost"}`)
	ticket := g.expect(0).Ticket
	for i := 1; i < len(ticket); i++ {
		if err := g.Finish(ticket[:i], replyOf("200", costHeader("5"))); err == nil {
			t.Errorf("the first %d bytes were settled", i)
		}
	}
	if len(g.settled) > 0 {
		t.Errorf("settled %+v", g.settled)
	}
}

func TestAGRPCCallIsSettledAfterItsTrailers(t *testing.T) {
	g := newGate(t, thousandAnHour+`, "on_reply": {"statuses": ["2xx"]}`)
	if a := g.send(facts.Map{facts.ContentType: "application/grpc+proto"}); a.Due != engine.DueAtEnd || a.Ticket == "" {
		t.Errorf("got %+v", a)
	}
}

func TestALimitBelowTheReserveAdmitsWhileAnythingIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t,
			`"limit": [9000], "window_size": [3600], "on_reply": {"reserve": 2000, "cost_header": "X-Cost"}`)
		for _, status := range []int{0, 0, 0, 429} {
			a := g.send(facts.Map{facts.ConsumerID: "trial", facts.ConsumerTags: "limit:api:3600=1500"})
			if a.Status != status {
				t.Fatalf("got %+v, want %d", a, status)
			}
			if status == 0 {
				g.finish(a, replyOf("200", costHeader("500")))
			}
		}
	})
}

func TestAnExpressionHasTheLastWordOnAReplyThatCounts(t *testing.T) {
	const fields = thousandAnHour + `, "on_reply": {"statuses": ["2xx", "404"], "cost_header": "X-Cost"},
		"expressions": {"reply_cost":
			"reply.status == 404 ? 2 : reply.headers.x_cache == 'Hit' ? 0 : cost + 9 / (cost - 7) * 0"}`
	hit := facts.Map{facts.ReplyHeader("X-Cache"): "Hit"}
	for _, c := range []struct {
		reply facts.Map
		cost  int64
		basis ratelimit.Basis
		fails bool
	}{
		{replyOf("200", costHeader("150")), 150, ratelimit.Reported, false},
		{replyOf("200", costHeader("150"), hit), 0, ratelimit.Computed, false},
		{replyOf("200", grpcStatus("5")), 2, ratelimit.Computed, false},
		{replyOf("200", costHeader("7")), 7, ratelimit.Reported, true},
		{replyOf("500", costHeader("7")), 0, ratelimit.Free, false},
		{replyOf("499", hit), 1, ratelimit.NoReply, false},
	} {
		g := newGate(t, fields)
		for _, settler := range []*gate{g, newGate(t, thousandAnHour)} {
			settler.finish(g.expect(0), c.reply)
			if s := settler.settled[0]; s.Cost != c.cost || s.Basis != c.basis || (s.Failure != nil) != c.fails {
				t.Errorf("%v: settled %+v, want %d %s", c.reply, s, c.cost, c.basis)
			}
		}
	}
}

func TestFailuresStartABanThatIsNotThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(
			t,
			`"limit": [2], "window_size": [60], "ban_seconds": 300, "on_reply": {"reserve": 0, "statuses": ["401"]},
			"throttling": {"enabled": true}`,
		)
		for _, status := range []string{"200", "401", "200", "200", "401"} {
			g.finish(g.expect(0), replyOf(status))
		}
		g.expect(429, "ban=active", "Retry-After=300")
		time.Sleep(299 * time.Second)
		g.expect(429, "ban=active", "Retry-After=1")
		time.Sleep(time.Second)
		g.expect(0)
	})
}

func TestEachRuleHasItsOwnDryRunRefusalAndThresholds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, `"limit": [10], "window_size": [3600], "notify_at": [10], "rules": [
			{"name": "trial", "identifier": "ip", "limit": [2], "window_size": [60], "dry_run": true},
			{"name": "quota", "identifier": "ip", "limit": [3], "window_size": [86400], "window_type": "fixed",
				"error_code": 402, "error_message": "Spent", "notify_at": [30, 100]}]`)
		g.expect(0, "outcome=allowed", "reason=threshold", "threshold=30", "rule=quota", "thresholds=quota=30, api=10")
		g.expect(0, "outcome=", "threshold=")
		g.expect(0, "outcome=dry_run", "rule=trial", "threshold=100", "thresholds=quota=100", "Retry-After=")
		if a := g.expect(402, "outcome=limited", "rule=quota", "threshold="); a.Message != "Spent" {
			t.Errorf("the message is %q", a.Message)
		}

		const want = `{"limits":[{"rule":"","window":3600,"limit":10,"used":3,"remaining":7,"reset":946688400},` +
			`{"rule":"quota","window":86400,"limit":3,"used":3,"remaining":0,"reset":946771200}]}`
		if a := g.get("/usage"); a.Status != 200 || a.Body != want {
			t.Errorf("usage_path answered %d %s", a.Status, a.Body)
		}
	})
}
