package spec

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"rate-limiting-go/plugin/llm/llmtest"
	"rate-limiting-go/test/harness"
)

const countTokens = "on_reply: {llm_tokens: {}}"

// promptOf returns the body of a streamed call whose prompt has so many tokens, at least 3.
func promptOf(tokens int) string {
	return `{"stream":true,"prompt":[` + strings.TrimSuffix(strings.Repeat("7,", tokens-3), ",") + `]}`
}

func chatBy(client, body string, headers ...string) harness.Request {
	return harness.Request{
		Method:  http.MethodPost,
		Path:    "/metered/chat/completions",
		Headers: append(headers, "Client: "+client, "Content-Type: application/json"),
		Body:    body,
	}
}

// openStream starts a call with a prompt of 30 tokens on the first node, and returns the body as it comes.
func (m meter) openStream(client string) io.ReadCloser {
	m.t.Helper()
	url := m.Nodes[0].URL + "/metered/chat/completions"
	request, err := http.NewRequestWithContext(m.t.Context(), http.MethodPost, url, strings.NewReader(promptOf(30)))
	m.Must(err)
	request.Header.Set("Client", client)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	m.Must(err)
	return response.Body
}

// expectEachCharged serves each reply to a client of its name, which must get it unchanged and pay its cost.
func expectEachCharged(t *testing.T, replies []llmtest.Reply, weights string, cost func(llmtest.Reply) int64) {
	upstream := func(w http.ResponseWriter, r *http.Request) {
		i := slices.IndexFunc(replies, func(reply llmtest.Reply) bool { return reply.Name == r.Header.Get("Client") })
		serveReply(w, replies[i])
	}
	m := newMeter(t, upstream, 100_000_000, "on_reply: {llm_tokens: {"+weights+"}}")
	for _, reply := range replies {
		if got := m.Do(chatBy(reply.Name, promptOf(30))).Expect(200); got.Body != string(reply.Body()) {
			t.Errorf("%s reached the client changed", reply.Name)
		}
	}
	awaitSettled(m.Gateway, len(replies), "reported")
	for _, reply := range replies {
		m.expectUsed(reply.Name, int(cost(reply)))
	}
}

func TestEachLLMFormatIsChargedWhatItReports(t *testing.T) {
	var replies []llmtest.Reply
	for _, reply := range llmtest.Replies {
		replies = append(replies, reply, llmtest.Gzip(reply))
	}
	expectEachCharged(t, replies, "output: 1000", func(r llmtest.Reply) int64 { return r.Input + 1000*r.Output })
}

func TestEveryRecordingIsChargedExactlyWholeAndInOddChunks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var replies []llmtest.Reply
	for _, r := range llmtest.Recordings(t) {
		whole := llmtest.Reply{Name: r.Name, Header: r.Header, Chunks: []string{r.Body}, Input: r.Tokens}
		odd := llmtest.Reply{Name: "odd-" + r.Name, Header: r.Header, Input: r.Tokens}
		for rest := r.Body; rest != ""; {
			size := min(1+random.IntN(7+len(rest)/8), len(rest)) // the last, which hold the usage, are tiny
			odd.Chunks = append(odd.Chunks, rest[:size])
			rest = rest[size:]
		}
		replies = append(replies, whole, odd)
	}
	expectEachCharged(t, replies, "", func(r llmtest.Reply) int64 { return r.Input })
}

func TestAStreamThatIsCutOffOrHasNoUsageCostsItsPromptAndText(t *testing.T) {
	events := slices.Repeat([]string{llmtest.ChatText(`" word"`)}, 100)
	m := newMeter(t, func(w http.ResponseWriter, r *http.Request) {
		serveReply(w, eventStream(events...))
		switch r.Header.Get("Client") {
		case "upstream-dies":
			panic(http.ErrAbortHandler)
		case "hangs-up":
			_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice that its client leaves
			<-r.Context().Done()
		}
	}, 1_000_000, "on_reply: {reserve: 2000, llm_tokens: {}}")

	m.Do(chatBy("long-prompt", promptOf(100_000))).Expect(200)
	m.Nodes[0].Do(chatBy("upstream-dies", promptOf(30)))
	body := m.openStream("hangs-up")
	_, err := io.CopyN(io.Discard, body, int64(len(events)*len(events[0])))
	m.Must(err)
	body.Close()

	awaitSettled(m.Gateway, 3, "estimated")
	m.expectUsed("long-prompt", 100_100)
	m.expectUsed("upstream-dies", 130)
	m.expectUsed("hangs-up", 130)
	if got := m.Metric("rate_limiting_estimated_cost_total"); got != 100_360 {
		t.Errorf("estimated_cost_total is %v", got)
	}
}

// likeOpenAI streams two words, and its usage only on request. It compresses if it may.
func likeOpenAI(w http.ResponseWriter, r *http.Request) {
	var call struct {
		Options struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	reply := eventStream(llmtest.ChatText(`"two"`), llmtest.ChatText(`" words"`))
	if json.NewDecoder(r.Body).Decode(&call) == nil && call.Options.IncludeUsage {
		reply.Chunks = append(reply.Chunks, llmtest.ChatEnd(700, 70))
	}
	if r.Header.Get("Accept-Encoding") != "identity" {
		reply.Header["content-encoding"] = "br"
	}
	serveReply(w, reply)
}

func TestAStreamIsAskedForItsUsageHoweverTheRequestIsWritten(t *testing.T) {
	m := newMeter(t, likeOpenAI, 1_000_000, "on_reply: {llm_tokens: {ask_for_usage: true}}")
	const asked = `{"stream":true,"stream_options":{"include_usage":true}}`
	gzipped := string(llmtest.Gzip(llmtest.Reply{Chunks: []string{promptOf(30)}}).Body())
	image := `{"stream":true,"images":["` + strings.Repeat("AAAA", 5<<20) + `"]}`
	calls := map[string]harness.Request{
		"silent":  chatBy("silent", promptOf(30), "Accept-Encoding: br, zstd"),
		"asks":    chatBy("asks", asked),
		"escaped": chatBy("escaped", `{"\u0073tream":true,"stream_option\u0073":{"include_usage":false}}`),
		"twice":   chatBy("twice", asked[:len(asked)-1]+`,"stream_options":{"include_usage":false}}`),
		"gzipped": chatBy("gzipped", gzipped, "Content-Encoding: gzip"),
		"bom":     chatBy("bom", "\uFEFF"+promptOf(30)),
		"20MiB":   chatBy("20MiB", image),
	}
	for client, call := range calls {
		body := m.Do(call).Expect(200).Body
		if strings.Contains(body, "prompt_tokens") != (client == "asks") || !strings.HasSuffix(body, "[DONE]\n\n") {
			t.Errorf("%s got %s", client, body)
		}
	}
	awaitSettled(m.Gateway, len(calls), "reported")
	for client := range calls {
		m.expectUsed(client, 770)
	}
}

func TestACallThatCannotBeCountedIsRefusedAndCostsNothing(t *testing.T) {
	m := newMeter(t, likeOpenAI, 1_000_000, countTokens)
	m.Get("/metered", "Client: alice", "Connection: Upgrade", "Upgrade: websocket").Expect(426)
	m.Do(chatBy("alice", "(", "Content-Encoding: zstd")).Expect(415)

	// The answer comes although the body never does.
	conn, err := net.Dial("tcp", strings.TrimPrefix(m.Nodes[0].URL, "http://"))
	m.Must(err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "POST /metered HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n", 32<<20+1)
	m.Must(err)
	if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, " 413 ") {
		t.Errorf("a body that is too long got %q, %v", line, err)
	}
	m.expectUsed("alice", 0)
}

func TestAPromptReachesNoLogAndTheAuditRecordNamesItsModel(t *testing.T) {
	log := newAuditFile()
	config := log.addedTo(openAPI("window_type: fixed, " + hourly(1) + ", " + countTokens))
	gw := loadWithUpstream(t, likeOpenAI, config)
	call := chatBy("", `{"model":"large-1","messages":[{"content":"confidential"}]}`)
	call.Path = "/a"
	gw.Do(call).Expect(200)
	gw.Do(call).Expect(429)
	log.await(t, gw, 1)
	records := log.text(gw)
	if !strings.Contains(records, `"model":"large-1"`) {
		t.Errorf("the audit record names no model: %s", records)
	}
	metrics := fmt.Sprint(gw.Scrape())
	if strings.Contains(records+gw.KongLog()+gw.ServerLog()+metrics, "confidential") {
		t.Error("the prompt is in a log or a metric")
	}
	if strings.Contains(metrics, "large-1") {
		t.Error("the model is in a metric")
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
	awaitSettled(m.Gateway, 1, "reported")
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
		"whole": huge(
			llmtest.Reply{
				Header: map[string]string{"content-type": "application/json"},
				Chunks: []string{`{"data":[{"embedding":[`},
			},
			1<<20,
			"-0.0123456,",
			`0]}],"usage":{"prompt_tokens":100}}`,
		),
	}
	m := newMeter(t, func(w http.ResponseWriter, r *http.Request) {
		serveReply(w, replies[r.Header.Get("Client")])
	}, 1000, countTokens)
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
	for range 20 {
		m.On(0).Do(chatBy("warm-up", promptOf(30)))
	}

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

func TestAStreamIsSettledAtItsOwnPricesAfterTheConfigHasChanged(t *testing.T) {
	resume := make(chan struct{})
	m := newMeter(t, pausedStream(resume), 1000, "on_reply: {llm_tokens: {input: 2, output: 3}}")
	body := m.openStream("alice")
	defer body.Close()
	m.Load(openAPI(meterCounters(1000)))
	m.Must(m.Nodes[0].Limiter.Restart())
	close(resume)
	_, err := io.Copy(io.Discard, body)
	m.Must(err)
	awaitSettled(m.Gateway, 1, "reported")
	m.Get("/a", "Client: alice").Expect(200, fmt.Sprint("RateLimit-Remaining: ", 1000-2*30-3*70-1))
}
