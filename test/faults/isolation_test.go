package faults

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// These tests show that what one route's clients send, or what becomes of the server's log, leaves the other
// routes alone.

func byUser(limit int) string {
	return fmt.Sprintf("limit: [%d], window_size: [86400], identifier: body, parameter: user", limit)
}

func postJSON(path, body string, headers ...string) harness.Request {
	headers = append(headers, "Content-Type: application/json")
	return harness.Request{Method: http.MethodPost, Path: path, Headers: headers, Body: body}
}

// paddedJSON returns a body of so many bytes that names a user at its very end.
func paddedJSON(size int, user string) string {
	end := `],"user":"` + user + `"}`
	start := `{"padding":[` + strings.Repeat("0,", (size-len(end)-20)/2) + "0"
	return start + strings.Repeat(" ", size-len(start)-len(end)) + end
}

func postGzipped(path, body string) harness.Request {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = io.WriteString(w, body) // writing to memory cannot fail
	_ = w.Close()
	return postJSON(path, compressed.String(), "Content-Encoding: gzip")
}

// digestBody is an upstream that answers with the SHA-256 of the request's body.
var digestBody = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	digest := sha256.New()
	_, _ = io.Copy(digest, r.Body) // a body that is cut short gets another digest
	fmt.Fprintf(w, "%x", digest.Sum(nil))
})

// inBackground starts a flood, and returns the function that waits for its statuses.
func inBackground(flood func() harness.Tally) func() harness.Tally {
	wait := sync.OnceValue(flood)
	go wait()
	return wait
}

// wrapped returns a program that runs the rate limiter by a shell command, in which "$@" is its command line.
func wrapped(t *testing.T, command string) string {
	limiter, err := harness.Build("cmd/rate-limiting-go")
	must(t, err)
	binary, err := os.ReadFile(limiter)
	must(t, err)
	dir, err := os.MkdirTemp("", "wrapped") // t.TempDir is closed to other users
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))

	const script = "#!/bin/sh\nset -- %s/binary \"$@\"\n[ \"$2\" = -dump ] && exec \"$@\"\nexec %s\n"
	syscall.ForkLock.RLock() // a child that inherits a file while it is being written keeps it from being run
	defer syscall.ForkLock.RUnlock()
	must(t, os.WriteFile(dir+"/binary", binary, 0o755))
	must(t, os.WriteFile(dir+"/rate-limiting-go", fmt.Appendf(nil, script, dir, command), 0o755))
	return dir + "/rate-limiting-go"
}

func TestAFloodOfBodiesLeavesOtherRoutesChecked(t *testing.T) {
	gatewaytest.NeedBridge(t)
	hugeNumbers := `{"user":[` + strings.Repeat("1e308,", 170_000) + `1e308]}`
	for name, c := range map[string]struct {
		request harness.Request
		clients int
		refusal int
	}{
		"gzipped":      {postGzipped("/bodies", paddedJSON(975_000, "eve")), 500, 429},
		"long":         {postJSON("/bodies", paddedJSON(975_000, "eve")), 200, 429},
		"huge numbers": {postGzipped("/bodies", hugeNumbers), 50, 403},
	} {
		t.Run(name, func(t *testing.T) {
			gw := gatewaytest.Start(t, harness.Options{Workers: 1, Upstream: digestBody, Config: api(
				"bodies", byUser(1),
				"other-bodies", byUser(plenty),
				"spent", daily(1),
				"strict", daily(plenty)+", fault_tolerant: false",
			)})
			gw.Do(postJSON("/bodies", `{"user":"eve"}`)).Expect(200)
			gw.Get("/spent").Expect(200)

			flood := inBackground(func() harness.Tally { return gw.Flood(2*c.clients, c.clients, c.request) })
			gw.Eventually("the flood has begun", func() bool {
				return gw.Metric("rate_limiting_decisions_total", "namespace=bodies") > 5
			})
			expectTally(t, gw.Send(100, "/spent"), harness.Tally{429: 100})
			expectTally(t, gw.Send(100, "/strict"), harness.Tally{200: 100})
			other := postJSON("/other-bodies", paddedJSON(20_000, "alice"))
			expectTally(t, gw.Flood(20, 2, other), harness.Tally{200: 20})

			statuses := flood()
			if statuses[c.refusal] == 0 || statuses[c.refusal]+statuses[503] != 2*c.clients {
				t.Errorf("the flood got %v", statuses)
			}
			if gw.Metric("rate_limiting_unchecked_requests_total") > 0 ||
				strings.Contains(gw.KongLog(), "unavailable") {
				t.Error("the bridge took the busy server for a dead one")
			}
		})
	}
}

// BenchmarkAnotherRouteDuringAFloodOfBodies times one route's requests while 200 clients post long bodies to
// another, with the plugin on both routes and on neither.
func BenchmarkAnotherRouteDuringAFloodOfBodies(b *testing.B) {
	gatewaytest.NeedBridge(b)
	gw := gatewaytest.Start(b, harness.Options{Workers: 1, Upstream: digestBody, Config: api(
		"limited-bodies", byUser(plenty), "limited", daily(plenty),
	) + "      - {name: free, paths: [/free]}\n"})
	for _, route := range []string{"free", "limited"} {
		b.Run(route, func(b *testing.B) {
			long := postJSON("/"+route+"-bodies", paddedJSON(975_000, "eve"))
			var took []time.Duration
			for b.Loop() {
				other := watch(gw.Nodes[0], "/"+route, 4)
				gw.Flood(1000, 200, long)
				for _, r := range other.end() {
					took = append(took, r.Took)
				}
			}
			slices.Sort(took)
			b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
			b.ReportMetric(took[len(took)-1].Seconds()*1000, "slowest-ms")
		})
	}
}

func startSluggish(t *testing.T, opts harness.Options) *gatewaytest.Gateway {
	path, err := harness.Build("test/faults/sluggish")
	must(t, err)
	opts.Workers = 1
	opts.Limiters = []string{path}
	opts.Adjust = func(_ int, n *harness.Node) { // the bridge looks for the binary beside its Lua files
		must(t, os.Symlink(path, filepath.Join(filepath.Dir(n.LuaDir), "rate-limiting-go")))
	}
	return gatewaytest.Start(t, opts)
}

func TestOnlyItsOwnNamespaceWaitsForASlowBody(t *testing.T) {
	t.Parallel()
	release := filepath.Join(t.TempDir(), "release")
	gw := startSluggish(t, harness.Options{
		ServerEnv: []string{"SLUGGISH_UNTIL=" + release, "GOMAXPROCS=2"},
		Config:    api("slow", byUser(plenty), "other", byUser(2), "plain", daily(2)),
	})
	node := gw.Nodes[0]
	slow := inBackground(func() harness.Tally { return node.Flood(1, 1, postJSON("/slow?slow", `{"user":"eve"}`)) })
	gw.Eventually("the body is being read", func() bool { return strings.Contains(gw.ServerLog(), "a slow body") })

	gw.ExpectAdmitted(2, "/plain")
	expectTally(t, gw.Flood(3, 1, postJSON("/other", `{"user":"alice"}`)), harness.Tally{200: 2, 429: 1})
	gw.Do(postJSON("/slow", `{"user":"bob"}`)).Expect(503, "Retry-After: 2")
	if gw.Metric("rate_limiting_unread_bodies_total") != 1 {
		t.Error("the body that got no turn is not counted")
	}

	must(t, os.WriteFile(release, nil, 0o600))
	expectTally(t, slow(), harness.Tally{200: 1})
	gw.Do(postJSON("/slow", `{"user":"bob"}`)).Expect(200)
}

func TestAStuckEngineIsAnOutage(t *testing.T) {
	gatewaytest.NeedBridge(t)
	const throttling = ", throttling: {enabled: true}" // so that the connection's reader does not decide it
	for name, c := range map[string]struct {
		fields string
		want   int
	}{
		"tolerant":      {"", 200},
		"strict":        {", fault_tolerant: false", 503},
		"held tolerant": {throttling, 200},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gw := startSluggish(t, harness.Options{Launched: true, Config: api("a", daily(2)+c.fields)})
			gw.Get("/a").Expect(200, "RateLimit-Remaining: 1")
			stuck := gw.Nodes[0].Limiter.PID()

			gw.Get("/a?stuck").Expect(c.want, "RateLimit-Remaining:")
			gw.Eventually("another server decides", func() bool { return gw.Get("/a").Int("RateLimit-Limit") == 2 })
			if gw.Nodes[0].Limiter.PID() == stuck || !strings.Contains(gw.KongLog(), "a request is stuck") {
				t.Error("want a new server, and the reason in Kong's log")
			}
		})
	}
}

func TestAFullLogPipeHoldsUpNothing(t *testing.T) {
	t.Parallel()
	fifo := filepath.Join(t.TempDir(), "stderr")
	must(t, syscall.Mkfifo(fifo, 0o600))
	pipe, err := os.OpenFile(fifo, os.O_RDWR, 0)
	must(t, err)
	defer pipe.Close()
	must(t, pipe.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
	_, _ = pipe.Write(make([]byte, 4<<20)) // until it is full

	// Each of these routes logs a warning with its first request, which has no consumer.
	const noisy = 300
	routes := []string{"a", daily(plenty)}
	for i := range noisy {
		routes = append(routes, fmt.Sprintf("noisy%03d", i), "limit: [5], window_size: [60], identifier: consumer")
	}
	gw := gatewaytest.Start(t, harness.Options{
		Workers: 1, Redis: true, Limiters: []string{wrapped(t, `"$@" 2>`+fifo)}, Config: api(routes...),
	})
	for i := range noisy {
		gw.Get(fmt.Sprintf("/noisy%03d", i)).Expect(200, "RateLimit-Limit: 5")
	}
	if gw.Metric("rate_limiting_dropped_log_lines_total") == 0 {
		t.Error("no line is counted as dropped")
	}

	gw.Redis.Kill()
	gw.Eventually("the outage has begun", func() bool { return gw.Get("/a").Status == 200 && degraded(gw) })
	gw.Must(gw.Redis.Restart())
	gw.Eventually("the outage has ended", func() bool { return gw.Get("/a").Status == 200 && !degraded(gw) })
	gw.Must(gw.Nodes[0].Limiter.Stop())
}

func TestTheLongestBodyIsReadWhereverNginxKeepsIt(t *testing.T) {
	gatewaytest.NeedBridge(t)
	for name, adjust := range map[string]func(*testing.T, *harness.Options){
		"in a file": func(*testing.T, *harness.Options) {},
		"in memory": func(_ *testing.T, opts *harness.Options) {
			opts.KongEnv = []string{"KONG_NGINX_HTTP_CLIENT_BODY_BUFFER_SIZE=40m"}
		},
		"in a file that is closed to the server": func(t *testing.T, opts *harness.Options) {
			if os.Getuid() != 0 {
				t.Skip("needs root, to run the server as another user")
			}
			opts.Limiters = []string{wrapped(t, `setpriv --reuid 4242 --pdeathsig keep "$@"`)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			opts := harness.Options{Workers: 1, Upstream: digestBody, Config: api("a", byUser(2))}
			adjust(t, &opts)
			gw := gatewaytest.Start(t, opts)
			longest := paddedJSON(facts.MaxBody, "alice")
			got := gw.Do(postJSON("/a", longest)).Expect(200)
			if got.Body != fmt.Sprintf("%x", sha256.Sum256([]byte(longest))) {
				t.Error("the upstream got another body")
			}
			expectTally(t, gw.Flood(6, 6, postJSON("/a", paddedJSON(300_000, "alice"))), harness.Tally{200: 1, 429: 5})

			// Without a Content-Length, it takes reading the body to learn its size.
			tooLong := io.MultiReader(strings.NewReader(longest), strings.NewReader(" "))
			response, err := http.Post(gw.Nodes[0].URL+"/a", "application/json", tooLong)
			must(t, err)
			defer response.Body.Close()
			if response.StatusCode != http.StatusRequestEntityTooLarge {
				t.Errorf("a body of one byte more got %s", response.Status)
			}
		})
	}
}
