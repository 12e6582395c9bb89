package faults

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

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
		"beside Kong, frozen and thawed": {steps: "freeze notice thaw resume end"},
		"beside Kong, killed with them":  {steps: "freeze end kill start"},
		"started by Kong":                {opts: harness.Options{StartCmd: true}, steps: "reload end"},
		"run by the bridge":              {opts: harness.Options{Launched: true}, steps: "reload kill reload kill end"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const count = 10
			upstream := newStreams()
			c.opts.Redis = true
			c.opts.Upstream = upstream
			c.opts.Config = api("a", tokenLimit+synchronous+patientRedis)
			gw := gatewaytest.Start(t, c.opts)
			node := gw.Nodes[0]
			noticed := func() bool { return strings.Contains(gw.KongLog(), "is unavailable: timeout") }
			resumed := func() bool { return strings.Contains(gw.KongLog(), "is available again") }
			steps := map[string]func(){
				"reload":  func() { gw.Must(node.Reload()) },
				"stop":    func() { gw.Must(node.Limiter.Stop()) },
				"kill":    node.Limiter.Kill,
				"start":   func() { gw.Must(node.Limiter.Start()) },
				"replace": func() { gw.Must(node.Limiter.Replace()) },
				"freeze":  func() { gw.Must(node.Limiter.Freeze()) },
				"notice":  func() { gw.Eventually("the bridge has noticed", noticed) },
				"thaw":    func() { gw.Must(node.Limiter.Thaw()) },
				"resume":  func() { gw.Eventually("the bridge is back", resumed) },
				"end":     func() { upstream.end(t) },
			}

			upstream.open(t, node, count)
			for step := range strings.FieldsSeq(c.steps) {
				steps[step]()
			}
			expectSettled(t, gw, count)
		})
	}
}

func TestRepliesThatCannotBeSettledAreLoggedAndExported(t *testing.T) {
	gatewaytest.NeedBridge(t)
	for reason, lose := range map[string]func(*testing.T, *gatewaytest.Gateway, *streams){
		"no_server": func(t *testing.T, gw *gatewaytest.Gateway, upstream *streams) {
			gw.Must(gw.Nodes[0].Reload())
			gw.Nodes[0].Limiter.Kill()
			upstream.end(t)
			gw.Eventually("the old worker has given up", func() bool {
				return strings.Contains(gw.KongLog(), "3 replies could not be settled")
			})
			gw.Must(gw.Nodes[0].Limiter.Start())
			gw.Do(postJSON("/a?0", "{}")) // the new worker connects with its first request
		},
		"worker_gone": func(_ *testing.T, gw *gatewaytest.Gateway, _ *streams) {
			workers, err := gw.Nodes[0].WorkerPIDs()
			gw.Must(err)
			gw.Must(syscall.Kill(workers[0], syscall.SIGKILL))
		},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			upstream := newStreams()
			gw := gatewaytest.Start(t, harness.Options{Workers: 1, Upstream: upstream, Config: api("a", tokenLimit)})
			upstream.open(t, gw.Nodes[0], 3)
			lose(t, gw, upstream)
			gw.Eventually("the replies are counted and logged", func() bool {
				return gw.Metric("rate_limiting_unsettled_replies_total", "reason="+reason) == 3 &&
					strings.Contains(gw.ServerLog(), "replies could not be settled")
			})
		})
	}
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
