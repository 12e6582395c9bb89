package faults

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"rate-limiting-go/plugin/llm/llmtest"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// These tests keep LLM streams open while Kong and the server come and go.

const (
	streamInput, streamOutput = 50_000, 900

	tokenLimit = "limit: [1000000000], window_size: [86400], identifier: ip, on_reply: {reserve: 2000, llm_tokens: {}}"
)

// openAIStream has its usage in its last event, and is longer than what the bridge keeps.
func openAIStream() llmtest.Reply {
	return llmtest.Reply{Header: map[string]string{"content-type": "text/event-stream"}, Chunks: []string{
		llmtest.ChatText(`"Hello"`),
		strings.Repeat(llmtest.ChatText(`"word"`), 200),
		llmtest.ChatEnd(streamInput, streamOutput),
	}}
}

// anthropicStream has its input only in its first event.
func anthropicStream() llmtest.Reply {
	event := func(name, members string) string {
		return fmt.Sprintf("event: %s\ndata: {\"type\":%[1]q,%s}\n\n", name, members)
	}
	start := fmt.Sprintf(`"message":{"content":[],"usage":{"input_tokens":%d,"output_tokens":1}}`, streamInput)
	end := fmt.Sprintf(`"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":%d}`, streamOutput)
	return llmtest.Reply{Header: map[string]string{"content-type": "text/event-stream"}, Chunks: []string{
		event("message_start", start),
		strings.Repeat(event("content_block_delta", `"index":0,"delta":{"type":"text_delta","text":"word"}`), 500),
		event("message_delta", end),
	}}
}

// streams is an upstream that sends the first chunk of a reply, and the rest once it is told to.
type streams struct {
	replies []llmtest.Reply // a request's query is the index of its reply
	resume  chan struct{}
	bodies  []io.ReadCloser
}

func newStreams() *streams {
	return &streams{
		replies: []llmtest.Reply{openAIStream(), anthropicStream(), llmtest.Gzip(openAIStream())},
		resume:  make(chan struct{}),
	}
}

func (s *streams) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var index int
	_, _ = fmt.Sscan(r.URL.RawQuery, &index) // open has written it
	_, _ = io.Copy(io.Discard, r.Body)
	reply := s.replies[index]
	for name, value := range reply.Header {
		w.Header().Set(name, value)
	}
	_, _ = io.WriteString(w, reply.Chunks[0]) // the client may have left
	w.(http.Flusher).Flush()
	select {
	case <-s.resume:
		_, _ = io.WriteString(w, strings.Join(reply.Chunks[1:], ""))
	case <-r.Context().Done():
	}
}

// open starts so many streams, of each kind in turn.
func (s *streams) open(t *testing.T, node *harness.Node, count int) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	s.bodies = make([]io.ReadCloser, count)
	var group errgroup.Group
	group.SetLimit(20)
	for i := range count {
		group.Go(func() error {
			url := fmt.Sprint(node.URL, "/a/chat?", i%len(s.replies))
			prompt := strings.NewReader(`{"model":"m","stream":true,"messages":[{"role":"user","content":"Hi"}]}`)
			response, err := client.Post(url, "application/json", prompt)
			if err != nil {
				return err
			}
			s.bodies[i] = response.Body
			t.Cleanup(func() { response.Body.Close() })
			if response.Header.Get("RateLimit-Limit") == "" {
				return fmt.Errorf("a stream got %s unchecked", response.Status)
			}
			return nil
		})
	}
	must(t, group.Wait())
}

// end has every stream run to its end.
func (s *streams) end(t *testing.T) {
	t.Helper()
	close(s.resume)
	for _, body := range s.bodies {
		_, err := io.Copy(io.Discard, body)
		must(t, err)
	}
}

// expectSettled waits until Redis has what so many streams reported, and no more.
func expectSettled(t *testing.T, gw *gatewaytest.Gateway, streams int) {
	t.Helper()
	want := streams * (streamInput + streamOutput)
	got := 0
	gw.Eventually(fmt.Sprint("Redis has ", want, " tokens"), func() bool {
		got = used(t, single(gw.RedisAddr).ledger(t), "a", "127.0.0.1")
		return got >= want
	})
	if got != want || strings.Contains(gw.KongLog(), "could not be settled") {
		t.Errorf("Redis has %d tokens, want %d and none unsettled", got, want)
	}
}

// startWithStreams returns a gateway whose route a counts tokens. Route b refuses when there is no server.
func startWithStreams(t *testing.T, opts harness.Options, upstream *streams) *gatewaytest.Gateway {
	opts.Redis = true
	opts.Upstream = upstream
	opts.Config = api("a", tokenLimit+synchronous+patientRedis, "b", daily(plenty)+", fault_tolerant: false")
	return gatewaytest.Start(t, opts)
}

// play takes the named steps while the streams are open.
func (s *streams) play(t *testing.T, gw *gatewaytest.Gateway, names string) {
	node := gw.Nodes[0]
	noticed := func() bool { return strings.Contains(gw.KongLog(), "is unavailable: timeout") }
	resumed := func() bool { return strings.Contains(gw.KongLog(), "is available again") }
	connected := func() bool { return gw.Metric("rate_limiting_bridge_connections") > 0 }
	long := harness.Request{Path: "/b/" + strings.Repeat("x", 7000)}
	steps := map[string]func(){
		"reload":  func() { gw.Must(node.Reload()) },
		"stop":    func() { gw.Must(node.Limiter.Stop()) },
		"kill":    node.Limiter.Kill,
		"start":   func() { gw.Must(node.Limiter.Start()) },
		"replace": func() { gw.Must(node.Limiter.Replace()) },
		"freeze":  func() { gw.Must(node.Limiter.Freeze()) },
		"clog":    func() { node.Flood(200, 200, long) }, // more than the socket holds
		"notice":  func() { gw.Eventually("the bridge has noticed", noticed) },
		"thaw":    func() { gw.Must(node.Limiter.Thaw()) },
		"resume":  func() { gw.Eventually("the bridge is back", resumed) },
		"connect": func() { gw.Eventually("the bridge has connected", connected) },
		"linger":  func() { time.Sleep(3 * time.Second) }, // until the server waits for no more claims
		"end":     func() { s.end(t) },
	}
	for name := range strings.FieldsSeq(names) {
		steps[name]()
	}
}

func TestOpenStreamsAreSettledThroughAnyOrderOfReloadsAndRestarts(t *testing.T) {
	gatewaytest.NeedBridge(t)
	for name, c := range map[string]struct {
		opts  harness.Options
		steps string
	}{
		"beside Kong, restarted":         {steps: "stop start end"},
		"beside Kong, reloaded first":    {steps: "reload kill start end"},
		"beside Kong, reloaded last":     {steps: "replace reload stop start reload end"},
		"beside Kong, down at the end":   {steps: "reload stop end start"},
		"beside Kong, frozen":            {steps: "reload freeze end notice thaw"},
		"beside Kong, frozen and thawed": {steps: "freeze clog notice thaw resume linger end"},
		"beside Kong, reloaded, thawed":  {steps: "reload freeze notice linger thaw linger end"},
		"beside Kong, killed with them":  {steps: "freeze end kill start"},
		"started by Kong":                {opts: harness.Options{StartCmd: true}, steps: "reload end"},
		"run by the bridge":              {opts: harness.Options{Launched: true}, steps: "reload kill reload kill end"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const count = 10
			upstream := newStreams()
			gw := startWithStreams(t, c.opts, upstream)
			upstream.open(t, gw.Nodes[0], count)
			upstream.play(t, gw, c.steps)
			expectSettled(t, gw, count)
		})
	}
}

func TestADeadWorkersRepliesAreReportedWhicheverServerAdmittedThem(t *testing.T) {
	gatewaytest.NeedBridge(t)
	for _, steps := range []string{
		"connect", "kill start connect", "stop start connect", "replace connect",
		"freeze clog notice thaw resume linger",
	} {
		t.Run(steps, func(t *testing.T) {
			t.Parallel()
			upstream := newStreams()
			gw := startWithStreams(t, harness.Options{Workers: 1}, upstream)
			upstream.open(t, gw.Nodes[0], 3)
			upstream.play(t, gw, steps)
			if gw.Metric("rate_limiting_unsettled_replies_total") != 0 {
				t.Error("open streams are reported as lost")
			}

			workers, err := gw.Nodes[0].WorkerPIDs()
			gw.Must(err)
			gw.Must(syscall.Kill(workers[0], syscall.SIGKILL))
			expectUnsettled(gw, 3, "worker_gone")
		})
	}
}

func expectUnsettled(gw *gatewaytest.Gateway, replies float64, reason string) {
	gw.Eventually("the replies are counted and logged", func() bool {
		return gw.Metric("rate_limiting_unsettled_replies_total", "reason="+reason) == replies &&
			strings.Contains(gw.ServerLog(), "replies could not be settled")
	})
}

func TestRepliesThatFindNoServerAreLoggedAndExported(t *testing.T) {
	gatewaytest.NeedBridge(t)
	t.Parallel()
	upstream := newStreams()
	gw := startWithStreams(t, harness.Options{Workers: 1}, upstream)
	upstream.open(t, gw.Nodes[0], 3)
	upstream.play(t, gw, "reload kill end")
	gw.Eventually("the old worker has given up", func() bool {
		return strings.Contains(gw.KongLog(), "3 replies could not be settled")
	})
	gw.Must(gw.Nodes[0].Limiter.Start())
	gw.Do(postJSON("/a?0", "{}")) // the new worker connects with its first request
	expectUnsettled(gw, 3, "no_server")
}

func TestThousandsOfOpenStreamsTakeLittleOfTheServersMemory(t *testing.T) {
	gatewaytest.NeedBridge(t)
	const count = 2000
	upstream := newStreams()
	gw := gatewaytest.Start(t, harness.Options{
		Redis: true, Upstream: upstream, Config: api("a", tokenLimit+synchronous+patientRedis),
	})
	upstream.open(t, gw.Nodes[0], count)
	upstream.end(t)
	expectSettled(t, gw, count)

	server, err := procfs.NewProc(gw.Nodes[0].Limiter.PID())
	must(t, err)
	status, err := server.NewStatus()
	must(t, err)
	t.Logf("the server's peak was %d MB", status.VmHWM/1e6)
	if status.VmHWM > 100e6 && !harness.HasRaceDetector() {
		t.Error("want under 100 MB")
	}
}
