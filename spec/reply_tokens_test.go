package spec

import (
	"bufio"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"rate-limiting-go/plugin/llm/llmtest"
)

const countTokens = "on_reply: {reserve: 10, llm_tokens: {input: 1, output: 1}}"

// openStream starts a request to /metered on the first node, and returns the body as it comes.
func (m meter) openStream(client string) io.ReadCloser {
	m.t.Helper()
	request, err := http.NewRequestWithContext(m.t.Context(), http.MethodGet, m.Nodes[0].URL+"/metered", nil)
	m.Must(err)
	request.Header.Set("Client", client)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	m.Must(err)
	return response.Body
}

func TestEachLLMFormatIsChargedWhatItReports(t *testing.T) {
	replies := map[string]llmtest.Reply{}
	for _, reply := range llmtest.Replies {
		replies[reply.Name] = reply
		compressed := llmtest.Gzip(reply)
		replies[compressed.Name] = compressed
	}
	m := newMeter(t, func(w http.ResponseWriter, r *http.Request) { serveReply(w, replies[r.Header.Get("Client")]) },
		1_000_000, "on_reply: {reserve: 100, llm_tokens: {input: 1, output: 1000}}")

	for name, reply := range replies {
		if got := m.Get("/metered", "Client: "+name).Expect(200); got.Body != string(reply.Body()) {
			t.Errorf("%s reached the client as %q", name, got.Body)
		}
	}
	awaitSettled(m.Gateway, len(replies), "reported")
	for name, reply := range replies {
		m.expectUsed(name, int(reply.Input+1000*reply.Output))
	}
}

func TestAStreamThatIsCutOffOrHasNoUsageIsNotFree(t *testing.T) {
	events := slices.Repeat([]string{llmtest.ChatText(`"word"`)}, 200)
	m := newMeter(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("Client") {
		case "short":
			serveReply(w, eventStream(events[0]))
		case "no-usage":
			serveReply(w, eventStream(append(events[:200:200], "data: [DONE]\n\n")...))
		case "upstream-dies":
			serveReply(w, eventStream(events...))
			panic(http.ErrAbortHandler)
		case "hangs-up":
			serveReply(w, eventStream(events...))
			<-r.Context().Done()
		}
	}, 1000, countTokens)

	for _, client := range []string{"short", "no-usage", "upstream-dies"} {
		m.Nodes[0].Get("/metered", "Client: "+client)
	}
	body := m.openStream("hangs-up")
	_, err := io.CopyN(io.Discard, body, int64(200*len(events[0])))
	m.Must(err)
	body.Close()

	awaitSettled(m.Gateway, 4, "estimated")
	m.expectUsed("short", 10) // the reserve is more than the estimate
	for _, client := range []string{"no-usage", "upstream-dies", "hangs-up"} {
		m.expectUsed(client, 200)
	}
}

// pausedStream sends one event, and the rest of the stream only when resume is closed.
func pausedStream(resume <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		serveReply(w, eventStream(llmtest.ChatText(`"first"`)))
		select {
		case <-resume:
			serveReply(w, eventStream(llmtest.ChatEnd(30, 70)))
		case <-r.Context().Done():
		}
	}
}

func TestAStreamIsNotDelayed(t *testing.T) {
	resume := make(chan struct{})
	m := newMeter(t, pausedStream(resume), 1000, countTokens)
	body := m.openStream("alice")
	defer body.Close()
	if line, err := bufio.NewReader(body).ReadString('\n'); !strings.Contains(line, "first") {
		t.Fatalf("the first event is %q, %v", line, err)
	}

	// The rest comes although the server is frozen: a reply never waits for it.
	m.Must(m.Nodes[0].Limiter.Freeze())
	close(resume)
	rest, err := io.ReadAll(body)
	m.Must(m.Nodes[0].Limiter.Thaw())
	if !strings.Contains(string(rest), "[DONE]") {
		t.Fatalf("the rest is %q, %v", rest, err)
	}
}

func TestAReplyIsSettledByTheNextServerAfterARestart(t *testing.T) {
	resume := make(chan struct{})
	m := newMeter(t, pausedStream(resume), 1000, countTokens)
	body := m.openStream("alice")
	defer body.Close()
	m.Must(m.Nodes[0].Limiter.Restart())
	m.Eventually("both workers are connected", func() bool {
		m.On(0).Get("/balance", "Client: bob")
		return m.On(0).Metric("rate_limiting_bridge_connections") == 2
	})
	close(resume)
	_, err := io.Copy(io.Discard, body)
	m.Must(err)
	awaitSettled(m.Gateway, 1, "reported")
	m.expectUsed("alice", 100)
}

func TestAHugeReplyAddsLittleMemory(t *testing.T) {
	const size, allowed = 100 << 20, 5_000_000
	huge := func(reply llmtest.Reply, chunkSize int, piece, last string) llmtest.Reply {
		block := strings.Repeat(piece, chunkSize/len(piece)+1)
		reply.Chunks = slices.Concat(reply.Chunks, slices.Repeat([]string{block}, size/chunkSize), []string{last})
		return reply
	}
	replies := map[string]llmtest.Reply{
		"warm-up": eventStream(llmtest.ChatEnd(1, 1)),
		"stream":  huge(eventStream(), 2<<10, llmtest.ChatText(`"word"`), llmtest.ChatEnd(30, 70)),
		"whole": huge(llmtest.Reply{Header: map[string]string{"content-type": "application/json"}, Chunks: []string{`{"data":[{"embedding":[`}},
			1<<20, "-0.0123456,", `0]}],"usage":{"prompt_tokens":100}}`),
	}
	m := newMeter(t, func(w http.ResponseWriter, r *http.Request) { serveReply(w, replies[r.Header.Get("Client")]) }, 1000, countTokens)
	workers, err := m.Nodes[0].WorkerPIDs()
	m.Must(err)
	resident := func() (total int) {
		for _, pid := range append(workers, m.Nodes[0].Limiter.PID()) {
			process, err := procfs.NewProc(pid)
			m.Must(err)
			status, err := process.NewStatus()
			m.Must(err)
			total += int(status.RssAnon)
		}
		return total
	}
	m.On(0).Send(20, "/metered", "Client: warm-up")

	for i, client := range []string{"stream", "whole"} {
		before, added := resident(), 0
		body := m.openStream(client)
		for err := error(nil); err == nil; added = max(added, resident()-before) {
			_, err = io.CopyN(io.Discard, body, 4<<20)
		}
		body.Close()
		awaitSettled(m.Gateway, 21+i, "reported")
		m.expectUsed(client, 100)
		t.Logf("%s: Kong's workers and the server grew by %d bytes together", client, added)
		if added >= allowed {
			t.Errorf("%s: want less than %d", client, allowed)
		}
	}
}
