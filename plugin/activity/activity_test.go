package activity

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/test/redistest"
)

func keyOf(identity string) limiter.Key {
	return limiter.Key{Namespace: "api", Kind: "ip", Value: identity}
}

func requestOf(identity string, used int64, reason string) *Request {
	key := keyOf(identity)
	return &Request{
		Checks:  []limiter.Check{{Key: key}},
		Windows: []limiter.Status{{Window: limiter.Window{Size: time.Minute, Limit: 1000}, Used: used}},
		Refusal: Refusal{Client: ClientOf(key), Reason: reason, Limit: 1000, Used: used},
	}
}

func identities(ranks []Rank) (list []string) {
	for _, rank := range ranks {
		list = append(list, rank.Identity)
	}
	return list
}

func TestTenHeavyClientsStandOutFromAHundredThousand(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var recorder Recorder
	var h history
	heavy := strings.Fields("h0 h1 h2 h3 h4 h5 h6 h7 h8 h9")
	for range TopSpan / Interval {
		for range 15_000 { // each heavy client sends one request in 200
			if random.IntN(20) == 0 {
				recorder.Record(requestOf(heavy[random.IntN(10)], 900, Limited))
			} else {
				recorder.Record(requestOf(fmt.Sprint(random.IntN(100_000)), 1+random.Int64N(5), Limited))
			}
		}
		if held := len(recorder.present.busiest.entries); held > rankingSize {
			t.Fatalf("a ranking holds %d clients", held)
		}
		ended, _ := recorder.endInterval()
		h.add(ended)
	}

	report := h.report(Node{})
	for _, ranks := range [][]Rank{report.Busiest, report.Refused, report.Fullest} {
		if top := slices.Sorted(slices.Values(identities(ranks[:10]))); !slices.Equal(top, heavy) {
			t.Errorf("the top ten are %v", top)
		}
	}
	if count := report.Busiest[0].Count; count < 1400 || count > 1700 {
		t.Errorf("the busiest has %d requests of about 1,500", count)
	}
	if text, _ := json.Marshal(report); len(text) > 64<<10 {
		t.Errorf("the report has %d bytes", len(text))
	}
}

func TestARequestCountsOnceForAClientWithSeveralLimits(t *testing.T) {
	var recorder Recorder
	rule := keyOf("a")
	rule.Rule = "writes"
	recorder.Record(&Request{Checks: []limiter.Check{{Key: keyOf("a")}, {Key: rule}, {Key: keyOf("b")}}})
	ranks := recorder.present.busiest.ranks()
	if len(ranks) != 2 || ranks[0].Count != 1 || ranks[1].Count != 1 {
		t.Errorf("the ranks are %+v", ranks)
	}
}

func TestAFloodOfBansPushesOutNoThreshold(t *testing.T) {
	var recorder Recorder
	for i := range maxWaitingEvents + 5 {
		recorder.OnEvent(limiter.Event{Kind: limiter.BanStarted, Key: keyOf(fmt.Sprint(i))})
	}
	recorder.OnEvent(limiter.Event{Kind: limiter.ThresholdReached, Key: keyOf("customer"), Threshold: 80})
	waiting := recorder.waitingEvents(mainStream, 10)
	if _, lost := recorder.endInterval(); lost != 5 || len(waiting) != 1 || waiting[0].Threshold != 80 {
		t.Errorf("%d events are lost, and %+v wait", lost, waiting)
	}
}

func startBoard(t *testing.T, acl ...any) *Board {
	t.Helper()
	server, err := redistest.Start(redistest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	if err := server.Client().Do(t.Context(), append([]any{"ACL", "SETUSER", "default"}, acl...)...).Err(); err != nil {
		t.Fatal(err)
	}
	client := redisconn.New(redisconn.Options{Addr: server.Addr()}, nil)
	t.Cleanup(func() { client.Close() })
	return NewBoard(client, "rl")
}

// idlePublisher returns a publisher that posts only when the test says so.
func idlePublisher(board *Board, id string) *Publisher {
	return &Publisher{Recorder: &Recorder{}, board: board, id: id}
}

func overviewOf(t *testing.T, board *Board) *Overview {
	t.Helper()
	o, err := board.Overview(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestAnOverviewAddsUpTheNodes(t *testing.T) {
	board := startBoard(t)
	started := time.Now().UTC()
	for i, node := range []Node{
		{Host: "a", Started: started, Stopped: true},
		{Host: "a", Started: started.Add(time.Second)}, // it has taken over
		{Host: "b", Started: started, Stopped: true},
	} {
		p := idlePublisher(board, fmt.Sprint(i))
		p.Record(requestOf("noisy", int64(1000+i), Limited))
		p.Record(requestOf(fmt.Sprint("quiet", i), 1, ""))
		if err := p.publish(t.Context(), node); err != nil {
			t.Fatal(err)
		}
	}

	o := overviewOf(t, board)
	nodes := o.Nodes()
	if len(nodes) != 2 || nodes[0].State != Up || nodes[0].Requests != 4 || nodes[1].State != Stopped {
		t.Errorf("the nodes are %+v", nodes)
	}
	if top := o.Top(ByRate); len(top) != 4 || top[0].Identity != "noisy" || top[0].Count != 3 {
		t.Errorf("the busiest are %+v", top)
	}
	refusals := o.Refusals(func(r Refusal) bool { return r.Identity == "noisy" })
	if len(refusals) != 1 || refusals[0].Count != 3 || refusals[0].Used != 1002 {
		t.Errorf("the refusals are %+v", refusals)
	}

	o.now = o.now.Add(SilentAfter + time.Second)
	var sum Traffic
	for _, point := range o.Traffic() {
		sum.add(Traffic{Admitted: point.Admitted, Refused: point.Refused})
	}
	if state := o.Nodes()[0].State; state != Silent || sum != (Traffic{Admitted: 3, Refused: 3}) {
		t.Errorf("later, the node is %s and the traffic %+v", state, sum)
	}
}

func TestEventsWaitForAnACLThatAllowsThem(t *testing.T) {
	board := startBoard(t, "-xadd")
	p := idlePublisher(board, "a")
	p.OnEvent(limiter.Event{Kind: limiter.ThresholdReached, Key: keyOf("customer"), Threshold: 80})
	if err := p.publish(t.Context(), Node{Host: "a"}); !errors.Is(err, ErrForbidden) {
		t.Fatalf("the error is %v", err)
	}
	if problem := overviewOf(t, board).Nodes()[0].EventsProblem; !strings.Contains(problem, "+xadd") {
		t.Errorf("the node's problem is %q", problem)
	}

	board.client.Redis().Do(t.Context(), "ACL", "SETUSER", "default", "+xadd")
	if err := p.publish(t.Context(), Node{Host: "a"}); err != nil {
		t.Fatal(err)
	}
	entries, err := board.Latest(t.Context(), mainStream, Position{}, 10)
	if err != nil || len(entries) != 1 || entries[0].Threshold != 80 {
		t.Errorf("the events are %+v, %v", entries, err)
	}
}

func TestASubscriptionRepeatsWhatIsNotAcknowledged(t *testing.T) {
	board := startBoard(t)
	since := time.Now()
	first, second := NewEvent(GrantAdded, keyOf("a")), NewEvent(GrantAdded, keyOf("b"))
	if err := board.Post(t.Context(), first, second); err != nil {
		t.Fatal(err)
	}
	claim := func(retryAfter time.Duration) []Entry {
		s := Subscription{Stream: mainStream, Name: "hook", Since: since, RetryAfter: retryAfter}
		entries, err := s.Claim(t.Context(), board, 10)
		if err != nil {
			t.Fatal(err)
		}
		return entries
	}

	entries := claim(time.Hour)
	if len(entries) != 2 || len(claim(time.Hour)) != 0 {
		t.Fatalf("at first it has %+v, and then some again", entries)
	}
	s := Subscription{Stream: mainStream, Name: "hook"}
	if err := s.Acknowledge(t.Context(), board, entries[0]); err != nil {
		t.Fatal(err)
	}
	if again := claim(0); len(again) != 1 || again[0].ID != second.ID {
		t.Errorf("it repeats %+v", again)
	}
}

func BenchmarkRecord(b *testing.B) {
	for _, clients := range []int{1, 100_000} {
		b.Run(fmt.Sprint(clients, " clients"), func(b *testing.B) {
			requests := make([]*Request, clients)
			for i := range requests {
				requests[i] = requestOf(fmt.Sprint("203.0.113.", i), 5, Limited)
			}
			var recorder Recorder
			for i := 0; b.Loop(); i++ {
				recorder.Record(requests[i%clients])
			}
		})
	}
}

func TestACurrencyIsPostedAtOnceAndAgainIfRedisLosesIt(t *testing.T) {
	server := redistest.New(t, redistest.Options{})
	client := redisconn.New(redisconn.Options{Addr: server.Addr(), ReadTimeout: time.Minute}, nil)
	defer client.Close()
	p := &Publisher{Recorder: &Recorder{newConfig: make(chan struct{}, 1)}, board: NewBoard(client, "rl")}
	request := requestOf("a", 1, "")
	request.Config = &Config{Currencies: map[string]string{"": "USD", "calls": ""}}
	posted := func() Currencies {
		p.Record(request)
		err := p.publish(t.Context(), Node{})
		currencies, errRead := p.board.Currencies(t.Context())
		if err != nil || errRead != nil {
			t.Fatal(err, errRead)
		}
		return currencies
	}

	want := Currencies{{Namespace: "api"}: "USD", {Namespace: "api", Rule: "calls"}: ""}
	if got := posted(); !maps.Equal(got, want) || len(p.newConfig) != 1 {
		t.Errorf("the first request posts %v", got)
	}
	server.Client().FlushAll(t.Context())
	for range repostAfter - 1 {
		if got := posted(); len(got) > 0 {
			t.Fatalf("the next requests post %v", got)
		}
	}
	if got := posted(); !maps.Equal(got, want) {
		t.Errorf("a minute later Redis has %v", got)
	}
}
