package bridge

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"rate-limiting-go/plugin/llm/llmtest"
	"rate-limiting-go/test/harness"
)

const (
	replies   = "rate_limiting_replies_total"
	replyCost = "rate_limiting_reply_cost_total"

	prompt = `{"messages":[{"role":"user","content":"Hi"}]}`

	tokenLimit = `/a: {limit: [1000000000], window_size: [3600], identifier: ip,
  on_reply: {reserve: 1000, llm_tokens: {}}}`
)

func flush(w http.ResponseWriter, chunks ...string) {
	for _, chunk := range chunks {
		_, _ = io.WriteString(w, chunk) // the client may have left
		w.(http.Flusher).Flush()
	}
}

// open starts a request to /a, and returns the body as it comes.
func (r *rig) open() io.ReadCloser {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.URL+"/a", strings.NewReader(prompt))
	must(r.t, err)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	must(r.t, err)
	return response.Body
}

func TestACostHeaderIsChargedAndHiddenEvenWithoutAServer(t *testing.T) {
	r := start(t, limiter, `
/a:
  {limit: [100], window_size: [3600], identifier: ip, rules: [
    {name: videos, identifier: ip, limit: [50], window_size: [3600],
     on_reply: {cost_header: X-Cost, cost_entry: videos, reserve: 0}}]}`,
		func(w http.ResponseWriter, _ *http.Request) { w.Header()["X-Cost"] = []string{"images=3", "videos=20"} })
	r.expect(r.Get("/a"), 200, "X-Cost:", "RateLimit-Remaining: 50")
	r.expect(r.Get("/a"), 200, "X-Cost:", "RateLimit-Remaining: 30")
	r.awaitMetric(40, replyCost, "rule=videos")
	r.killServer()
	r.expect(r.Get("/a"), 200, "X-Cost:")
}

func TestOneCostHeaderIsChargedBeforeAndAfterAuthentication(t *testing.T) {
	r := start(t, limiter, `
"preauth:/a": {namespace: before, limit: [900], window_size: [3600], identifier: ip, on_reply: {cost_header: X-Cost}}
/a: {namespace: after, limit: [100], window_size: [3600], identifier: ip, on_reply: {cost_header: x-cost}}`,
		func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Cost", "20") })
	r.expect(r.Get("/a"), 200, "X-Cost:", "RateLimit-Remaining: 99")
	r.expect(r.Get("/a"), 200, "X-Cost:", "RateLimit-Remaining: 79")
	r.awaitMetric(80, replyCost)
}

func TestBodiesReachTheServerAndTheClientWhole(t *testing.T) {
	long := llmtest.Reply{
		Name:   "long",
		Header: map[string]string{"content-type": "text/event-stream"},
		Input:  11,
		Output: 22,
	}
	for i := range 2000 { // even compressed, it takes several messages, and one wrong byte would spoil it
		long.Chunks = append(long.Chunks, llmtest.ChatText(`"`+strings.Repeat("ab", i%50)+`"`))
	}
	long.Chunks = append(long.Chunks, llmtest.ChatEnd(long.Input, long.Output))
	medium := long // its only message is sent when it ends
	medium.Name = "medium"
	medium.Chunks = long.Chunks[len(long.Chunks)-20:]
	byName := map[string]llmtest.Reply{}
	for _, reply := range append([]llmtest.Reply{long, medium, llmtest.Gzip(long)}, llmtest.Replies...) {
		byName[reply.Name] = reply
	}
	r := start(t, limiter, tokenLimit, func(w http.ResponseWriter, request *http.Request) {
		reply := byName[request.Header.Get("Reply")]
		for name, value := range reply.Header {
			w.Header().Set(name, value)
		}
		flush(w, reply.Chunks...)
	})
	var total int64
	for name, reply := range byName {
		call := harness.Request{Method: http.MethodPost, Path: "/a", Headers: []string{"Reply: " + name}, Body: prompt}
		if got := r.expect(r.Do(call), 200); got.Body != string(reply.Body()) {
			t.Errorf("%s reached the client changed", name)
		}
		total += reply.Input + reply.Output
		r.awaitMetric(float64(total), replyCost)
	}
	r.awaitMetric(float64(len(byName)), replies, "cost=reported")
}

// longStream sends one event, then waits for resume, and then sends 6 MB of events and the ending.
func longStream(resume <-chan struct{}, ending string) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/a" { // the rig is asking whether nginx is up
			return
		}
		_, _ = io.Copy(io.Discard, request.Body) // only then does net/http notice a hang-up
		w.Header().Set("Content-Type", "text/event-stream")
		flush(w, llmtest.ChatText(`"word"`))
		select {
		case <-resume:
			flush(w, strings.Repeat(llmtest.ChatText(`"word"`), 20_000), ending)
		case <-request.Context().Done():
		}
	}
}

func TestAReplyNeverWaitsForTheServerAndIsStillCharged(t *testing.T) {
	for name, c := range map[string]struct {
		ending, cost string
		least, most  float64
	}{
		"with usage":    {llmtest.ChatEnd(30, 70), "cost=reported", 100, 100},
		"without usage": {"", "cost=estimated", 19_000, 22_000},
	} {
		t.Run(name, func(t *testing.T) {
			resume := make(chan struct{})
			r := start(t, limiter, tokenLimit, longStream(resume, c.ending))
			body := r.open()
			defer body.Close()
			must(t, r.server.Process.Signal(syscall.SIGSTOP))
			close(resume)
			_, err := io.Copy(io.Discard, body)
			must(t, err)
			must(t, r.server.Process.Signal(syscall.SIGCONT))

			r.awaitMetric(1, replies, c.cost)
			if got := harness.Metrics(r.scrape().Body).Sum(replyCost); got < c.least || got > c.most {
				t.Errorf("it cost %v, want %v to %v", got, c.least, c.most)
			}
		})
	}
}

func TestAReplyThatEndsWithoutAServerIsSettledByTheNext(t *testing.T) {
	resume := make(chan struct{})
	r := start(t, limiter, tokenLimit, longStream(resume, llmtest.ChatEnd(30, 70)))
	body := r.open()
	defer body.Close()
	r.killServer()
	close(resume)
	_, err := io.Copy(io.Discard, body)
	must(t, err)
	r.startServer()
	r.awaitMetric(100, replyCost)
}

func TestRepliesAreSettledEvenIfTheirReportsMustBePulled(t *testing.T) {
	const streams = 80 // each report has 40 KiB, and only 1 MiB is sent unasked
	resume := make(chan struct{})
	r := start(t, limiter, tokenLimit, func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/a" {
			return
		}
		word := llmtest.ChatText(`"word"`)
		_, _ = io.Copy(io.Discard, request.Body) // only then does net/http notice a hang-up
		w.Header().Set("Content-Type", "text/event-stream")
		flush(w, word)
		select {
		case <-resume:
			flush(w, strings.Repeat(word, 70_000/len(word)), llmtest.ChatEnd(30, 70))
		case <-request.Context().Done():
		}
	})
	var bodies []io.ReadCloser
	for range streams {
		bodies = append(bodies, r.open())
	}
	r.killServer()
	close(resume)
	for _, body := range bodies {
		_, err := io.Copy(io.Discard, body)
		must(t, err)
		must(t, body.Close())
	}
	r.startServer()
	r.awaitMetric(streams*100, replyCost)
}

func TestAClientThatHangsUpPaysForWhatItGot(t *testing.T) {
	r := start(t, limiter, tokenLimit, longStream(nil, ""))
	r.open().Close()
	r.awaitMetric(1, replies, "cost=estimated")
	got := harness.Metrics(r.scrape().Body).Sum(replyCost)
	if got < 2 || got > 20 {
		t.Errorf("a prompt of one word and a reply of one cost %v", got)
	}
}
