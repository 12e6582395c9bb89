package ratelimit_test

import (
	"encoding/hex"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/llm/llmtest"
	"rate-limiting-go/plugin/ratelimit"
)

const (
	millionAnHour = `"limit": [1000000], "window_size": [3600]`

	pricedTokens = `"llm_tokens": {"currency": "USD", "input": 5, "output": 25, "models": [
		{"match": "small*", "input": 0.15, "cached_input": 0.075, "output": 0.6},
		{"match": "Medium", "input": 3, "cached_input": 0.3, "cache_write": 3.75, "output": 15},
		{"match": "large", "input": 10}]}`
)

// callOf returns a POST whose prompt has exactly 100 tokens, since it is given as tokens.
func callOf(members string, more ...facts.Map) facts.Map {
	request := facts.Map{
		facts.Method: "POST",
		facts.Path:   "/v1/completions",
		facts.Body:   `{` + members + `,"prompt":[` + strings.Repeat("7,", 96) + `7]}`, // the template adds 3
	}
	for _, m := range more {
		maps.Copy(request, m)
	}
	return request
}

func bodyOf(body string) facts.Map {
	return facts.Map{facts.ReplyHead: body, facts.ReplyLength: strconv.Itoa(len(body)), facts.ReplyComplete: "1"}
}

func usageOf(model, counts string) facts.Map {
	return replyOf("200", bodyOf(`{"model":"`+model+`","usage":{`+counts+`}}`))
}

func (g *gate) used() int64 {
	g.t.Helper()
	_, after, _ := strings.Cut(g.get("/usage").Body, `"used":`)
	var used int64
	_, err := fmt.Sscanf(after, "%d", &used)
	if err != nil {
		g.t.Fatal(err)
	}
	return used
}

func TestWhatACallToAModelReservesAndCosts(t *testing.T) {
	const (
		medium   = `"model":"medium","max_tokens":1000`
		stream   = medium + `,"stream":true`
		prompt   = 100 * 3
		atMost   = prompt + 1000*15
		thousand = `"input_tokens":1000`
		cached   = thousand + `,"cache_read_input_tokens":1000,"cache_creation_input_tokens":1000,"output_tokens":1`
		fixed    = `"reserve": 50,`
		large    = `"reserve": 999,`
	)
	words := bodyOf(strings.Repeat(`data: {"choices":[{"delta":{"content":" word"}}]}`+"\n\n", 10))
	audio := replyOf("200", bodyOf("ID3"), facts.Map{facts.ReplyHeader("Content-Type"): "audio/mpeg"})
	failure := bodyOf(`{"error":{"message":"overloaded"}}`)
	counted := replyOf("200", bodyOf("{"+thousand+"}"))
	get := facts.Map{facts.Method: "GET", facts.Path: "/v1/responses/r1"}
	for name, c := range map[string]struct {
		onReply        string
		request, reply facts.Map
		reserve, cost  int64
		basis          ratelimit.Basis
	}{
		"each weight":         {"", callOf(medium), usageOf("", cached), atMost, 7065, ratelimit.Reported},
		"the reply's model":   {"", callOf(medium), usageOf("small-1", cached), atMost, 376, ratelimit.Reported},
		"inherited weights":   {"", callOf(medium), usageOf("large", cached), atMost, 30025, ratelimit.Reported},
		"an unknown model":    {"", callOf(`"model":"x"`), usageOf("", thousand), 500, 5000, ratelimit.Reported},
		"two models":          {"", callOf(medium + `,"model":"small"`), audio, 26000, 26000, ratelimit.Reserve},
		"no usage":            {"", callOf(stream), replyOf("200", words), atMost, prompt + 150, ratelimit.Estimated},
		"no floor":            {large, callOf(stream), replyOf("200", words), 999, 450, ratelimit.Estimated},
		"audio":               {fixed, callOf(medium), audio, 50, 50, ratelimit.Reserve},
		"a job":               {"", callOf(medium), replyOf("200", bodyOf("{}")), atMost, atMost, ratelimit.Reserve},
		"a token count":       {"", callOf(medium), counted, atMost, 0, ratelimit.Free},
		"a poll":              {fixed, get, usageOf("", thousand), 0, 0, ratelimit.Free},
		"a GET with a prompt": {"", callOf(medium, get), usageOf("", thousand), atMost, 3000, ratelimit.Reported},
		"an error":            {"", callOf(medium), replyOf("529", failure), atMost, 0, ratelimit.Free},
		"an error, reserved":  {fixed, callOf(medium), replyOf("529", failure), 50, 50, ratelimit.Reserve},
		"shed by Kong":        {fixed, callOf(medium), replyOf("503", byKong), 50, 0, ratelimit.Free},
		"left a stream":       {"", callOf(stream), replyOf("499"), atMost, prompt, ratelimit.NoReply},
		"left a whole reply":  {"", callOf(medium), replyOf("499"), atMost, atMost, ratelimit.NoReply},
		"left, reserved":      {fixed, callOf(stream), replyOf("499"), 50, prompt, ratelimit.NoReply},
		"nobody saw the end":  {fixed, callOf(stream), facts.Map{}, 50, 50, ratelimit.NoReply},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := newGate(t, millionAnHour+`, "on_reply": {`+c.onReply+pricedTokens+`}`)
			a := g.send(c.request)
			reserve := g.used()

			// The ticket is settled under a config that knows nothing of it.
			successor := newGate(t, thousandAnHour)
			successor.Store = g.Store
			successor.finish(a, c.reply)
			if s := successor.settled[0]; reserve != c.reserve || g.used() != c.cost || s.Basis != c.basis {
				t.Errorf("%s: reserved %d, settled %+v; want %d, then %d %s",
					name, reserve, s, c.reserve, c.cost, c.basis)
			}
		})
	}
}

func TestUnseenReasoningCostsTheUpstreamsTimeHoweverLateItIsReported(t *testing.T) {
	const (
		plain   = `"stream":true`
		reasons = plain + `,"reasoning_effort":"high"`
	)
	waited := facts.Map{facts.ReplyLatency: "7000"}
	cut := replyOf("200", bodyOf(llmtest.ChatText(`"word"`)), waited,
		facts.Map{facts.ReplyComplete: "", facts.ReplyDuration: "5500", facts.ReplyPause: "5000"})
	for name, c := range map[string]struct {
		members string
		reply   facts.Map
		output  int64
	}{
		"cut off":           {reasons, cut, 420},
		"max_tokens":        {reasons + `,"max_tokens":300`, cut, 300},
		"reported":          {reasons, replyOf("200", usageOf("", `"input_tokens":100,"output_tokens":7`), waited), 7},
		"another model":     {plain, cut, 1},
		"left a stream":     {reasons, replyOf("499", waited), 200},
		"left a whole call": {`"reasoning_effort":"high"`, replyOf("499", waited), 200},
		"left at once":      {reasons, replyOf("499", facts.Map{facts.ReplyLatency: "900"}), 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := newGate(t, millionAnHour+`, "on_reply": {"llm_tokens": {}}`)
			a := g.send(callOf(c.members))
			time.Sleep(10 * time.Minute)
			g.finish(a, c.reply)
			if got := g.used(); got != 100+c.output {
				t.Errorf("%s cost %d, want %d", name, got, 100+c.output)
			}
		})
	}
}

func TestATicketOfTheLastReleaseIsSettled(t *testing.T) {
	ticket, err := hex.DecodeString("0329010661706900046970123139322e302e322e31000080b0fdac8d37ac02000000000202a03880" +
		"897a00010000000000018094ebdc038094ebdc038094ebdc038094ebdc030000016d0164003200")
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, millionAnHour+`, "on_reply": {"llm_tokens": {}}`)
		a := g.send(callOf(`"model":"m","stream":true,"max_tokens":50`)) // the call that it was made for
		a.Ticket = string(ticket)
		g.finish(a, replyOf("200", bodyOf(llmtest.ChatText(`"word"`))))
		if got := g.used(); got != 101 {
			t.Errorf("used %d, want 101", got)
		}
	})
}

func TestAModelWithNoPriceIsNeverTheCheapOne(t *testing.T) {
	g := newGate(t, millionAnHour+`, "on_reply": {"llm_tokens": {"models": [
		{"match": "a", "input": 30, "output": 2}, {"match": "b", "input": 4, "output": 70}]}}`)
	g.finish(g.send(callOf(`"model":"c"`)), usageOf("", `"input_tokens":1,"output_tokens":10`))
	if cost := g.settled[0].Cost; cost != 730 {
		t.Errorf("it cost %d, want 730", cost)
	}
}

func TestACallReservesWhatIsLeftAndASpentBudgetStillServesFreeCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, thousandAnHour+`, "error_message": "Spent", "on_reply": {"llm_tokens": {}}`)
		const greedy = `"model":"m\"1","max_tokens":64000`
		for _, want := range []int64{400, 800, 1200} {
			g.finish(g.send(callOf(greedy)), usageOf("", `"total_tokens":400`))
			if got := g.used(); got != want {
				t.Fatalf("used %d, want %d", got, want)
			}
		}

		a := g.send(callOf(greedy))
		const errorObject = `"error":{"message":"Spent","type":"rate_limit_error"`
		if a.Status != 429 || !strings.Contains(a.Body, errorObject) ||
			!strings.HasPrefix(a.Body, `{"message":"Spent"`) {
			t.Errorf("the refusal is %d %s", a.Status, a.Body)
		}
		if a.fields["x-should-retry"] != "false" || a.fields["model"] != `m"1` {
			t.Errorf("its headers and audit record are %v", a.fields)
		}
		g.expect(0, "RateLimit-Remaining=0")
		time.Sleep(59*time.Minute + 30*time.Second)
		if a := g.send(callOf(greedy)); a.fields["x-should-retry"] != "" || a.fields["Retry-After"] != "30" {
			t.Errorf("a short wait has %v", a.fields)
		}
	})
}

func TestACallThatCannotBeCountedIsRefused(t *testing.T) {
	g := newGate(t, millionAnHour+`, "on_reply": {"llm_tokens": {}}`)
	for _, c := range []struct {
		more   facts.Map
		status int
	}{
		{facts.Map{facts.Upgrade: "WebSocket"}, 426},
		{facts.Map{facts.Body: facts.TooLong}, 413},
		{facts.Map{facts.Header("Content-Encoding"): "zstd"}, 415},
		{facts.Map{facts.ContentType: "application/grpc", "var:upstream_scheme": "https"}, 415},
		{facts.Map{facts.ContentType: "application/grpc", "var:upstream_scheme": "grpcs"}, 0},
	} {
		a := g.send(callOf(`"n":1`, c.more))
		if a.Status != c.status || strings.Contains(a.Body, `"error":{`) != (c.more[facts.ContentType] == "") {
			t.Errorf("%v got %d %s, want %d", c.more, a.Status, a.Body, c.status)
		}
	}
}

func TestAMalformedBodyGoesOnAndCountsByItsLength(t *testing.T) {
	garbage := facts.Map{facts.Body: strings.Repeat("x", 4000)}
	for _, coding := range []string{"", "gzip"} {
		synctest.Test(t, func(t *testing.T) {
			g := newGate(t, millionAnHour+`, "on_reply": {"llm_tokens": {}}`)
			a := g.send(callOf("", garbage, facts.Map{facts.Header("Content-Encoding"): coding}))
			if a.Status != 0 || g.used() != 1000 {
				t.Errorf("with the encoding %q: got %d and used %d", coding, a.Status, g.used())
			}
		})
	}
}

func TestAnAllowedWebSocketCostsTheReserve(t *testing.T) {
	for reserve, want := range map[string]int64{`"reserve": 2000,`: 2000, "": 4096} {
		g := newGate(t, millionAnHour+`, "on_reply": {`+reserve+`"statuses": ["2xx"],
			"llm_tokens": {"allow_websocket": true}}`)
		g.finish(g.send(facts.Map{facts.Method: "GET", facts.Upgrade: "websocket"}), replyOf("101"))
		if cost := g.settled[0].Cost; cost != want {
			t.Errorf("%q: it cost %d, want %d", reserve, cost, want)
		}
	}
}

func TestOnlyAnOpenAIStreamIsAskedForUsage(t *testing.T) {
	const ask = `,"stream_options":{"include_usage":true}`
	g := newGate(t, millionAnHour+`, "on_reply": {"llm_tokens": {"ask_for_usage": true}}`)
	stream := callOf(`"stream":true`)
	body := stream[facts.Body]
	a := g.send(stream)
	if a.Splice != (engine.Splice{At: len(body) - 1, Text: ask}) || !a.HideUsage || a.Due != engine.DueAfterBody {
		t.Errorf("got %+v", a)
	}

	gzipped := string(llmtest.Gzip(llmtest.Reply{Chunks: []string{body}}).Body())
	a = g.send(callOf("", facts.Map{facts.Body: gzipped, facts.Header("Content-Encoding"): "gzip"}))
	if a.Splice != (engine.Splice{Remove: len(gzipped), Text: body[:len(body)-1] + ask + "}"}) {
		t.Errorf("a gzipped request got %+v", a)
	}

	for _, a := range []answer{
		g.send(callOf(`"stream":false`)),
		g.send(callOf(`"stream":true` + ask)),
		g.send(callOf(`"stream":true`, facts.Map{facts.Path: "/v1/messages"})),
		newGate(t, millionAnHour+`, "on_reply": {"llm_tokens": {}}`).send(stream),
	} {
		if a.Splice.Text != "" || a.HideUsage || a.Upstream[0].Text != "identity" {
			t.Errorf("got %+v", a)
		}
	}
}

func TestNothingOfAPromptIsInAVerdict(t *testing.T) {
	g := newGate(t, thousandAnHour+`, "on_reply": {"llm_tokens": {}}`)
	for _, status := range []int{0, 429} {
		a := g.send(callOf(`"max_tokens":5000,"input":"secret","model":"` + strings.Repeat("secret", 50) + `"`))
		if a.Status != status || strings.Contains(fmt.Sprint(a), "secret") {
			t.Errorf("got %+v", a)
		}
	}
}

func FuzzTicket(f *testing.F) {
	f.Add([]byte{2, 0})
	f.Add([]byte(newGate(f, millionAnHour+`, "on_reply": {`+pricedTokens+`}`).send(callOf(`"n":1`)).Ticket))
	f.Fuzz(func(t *testing.T, ticket []byte) {
		g := newGate(t, thousandAnHour)
		err := g.Finish(string(ticket), usageOf("small", `"input_tokens":9`))
		if err == nil && len(g.settled) == 0 {
			t.Fatal("nothing was settled, and nothing was said")
		}
	})
}

func BenchmarkCallToAModel(b *testing.B) {
	g := newGate(b, `"limit": [1000000000000], "window_size": [3600], "on_reply": {`+pricedTokens+`}`)
	g.Settled = nil
	reply := usageOf("small", `"prompt_tokens":20,"completion_tokens":9`)
	for name, sentences := range map[string]int{"small": 1, "100KB": 2222} {
		text := strings.Repeat("The quick brown fox jumps over the lazy dog. ", sentences)
		request := callOf("", facts.Map{facts.Body: `{"model":"small","messages":[{"content":"` + text + `"}]}`})
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				call := g.Begin(request)
				verdict, _ := call.Decide(b.Context()) // with no verdict, the next line fails
				g.finish(answer{Verdict: *verdict}, reply)
				call.End()
			}
		})
	}
}

func TestACallThatOutlastsItsWindowIsChargedToThePresentOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, `"limit": [1000], "window_size": [60], "on_reply": {"llm_tokens": {}}`)
		slow := g.send(callOf(`"n":1`))
		time.Sleep(125 * time.Second)
		g.finish(slow, usageOf("", `"total_tokens":100000`))
		if a := g.send(callOf(`"n":1`)); a.Status != 429 {
			t.Errorf("the next call got %+v", a)
		}
	})
}
