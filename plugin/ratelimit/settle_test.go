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
	t       *testing.T
	settled []ratelimit.Settlement
}

func newGate(t *testing.T, fields string) *gate {
	t.Helper()
	cfg, err := config.Parse([]byte(`{"namespace": "api", "identifier": "ip", "window_type": "fixed", "usage_path": "/usage", `+fields+`}`), "")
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
	request := g.Begin(facts.Map{facts.IP: "192.0.2.1", facts.Path: path, facts.Method: "GET"})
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

func tokens(input, output string) facts.Map {
	return facts.Map{facts.ReplyHead: `{"usage":{"input_tokens":` + input + `,"output_tokens":` + output + `}}`}
}

const thousandAnHour = `"limit": [1000], "window_size": [3600]`

func TestWhatAReplyCosts(t *testing.T) {
	const (
		byStatus = `"statuses": ["2xx", "404"]`
		byHeader = `"cost_header": "X-Cost"`
		byEntry  = byHeader + `, "cost_entry": "videos"`
		byTokens = `"llm_tokens": {"input": 0.1, "output": 2}`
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
		{byTokens, replyOf("200", tokens("30", "0")), 3, ratelimit.Reported},
		{byTokens, replyOf("400", tokens("31", "1")), 6, ratelimit.Reported},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := newGate(t, thousandAnHour+`, "on_reply": {"reserve": 10, `+c.onReply+`}`)
			g.finish(g.expect(0, "RateLimit-Remaining=990"), c.reply)
			usage := g.get("/usage").Body
			if s := g.settled[0]; s.Cost != c.cost || s.Basis != c.basis || !strings.Contains(usage, `"used":`+strconv.FormatInt(c.cost, 10)+",") {
				t.Errorf("%s, %v: settled %+v and reported %s, want %d %s", c.onReply, c.reply, s, usage, c.cost, c.basis)
			}
		})
	}
}

func TestOnlyAChargedReserveGetsATicket(t *testing.T) {
	if a := newGate(t, thousandAnHour).expect(0); a.Ticket != "" {
		t.Errorf("a config without on_reply gave the ticket %q", a.Ticket)
	}
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, thousandAnHour+`, "dry_run": true, "on_reply": {"reserve": 1000, "llm_tokens": {}}`)
		if first, second := g.expect(0), g.expect(0, "outcome=dry_run"); first.Due != engine.DueAfterBody || second.Ticket != "" {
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
	if err := newGate(t, thousandAnHour).Finish(ticket, replyOf("200")); err == nil {
		t.Error("a config without on_reply settled it")
	}
}

func TestFailuresStartABanThatIsNotThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, `"limit": [2], "window_size": [60], "ban_seconds": 300, "on_reply": {"reserve": 0, "statuses": ["401"]},
			"throttling": {"enabled": true}`)
		for _, status := range []string{"200", "401", "200", "200", "401"} {
			g.finish(g.expect(0), replyOf(status))
		}
		g.expect(429, "ban=started", "Retry-After=300")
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
