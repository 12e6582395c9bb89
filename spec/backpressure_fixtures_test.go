package spec

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// guardedAPI is openAPI with backpressure-go, in the namespace "guarded", in the rate limiter's place.
func guardedAPI(fields string) string {
	return strings.Replace(openAPI("namespace: guarded, "+fields), "rate-limiting-go", "backpressure-go", 1)
}

func keyedGuardedAPI(fields string) string {
	return guardedAPI(fields) + "  - {name: key-auth}\n" + customers
}

// A guarded is a gateway before an upstream that does what each request's query says: answer with a
// status, after a delay, or not until the spec lets it go (hold), or hang up (crash).
type guarded struct {
	*gatewaytest.Gateway

	t        *testing.T
	upstream *httptest.Server
	arrived  atomic.Int64
	held     chan chan struct{} // closing one lets its request go
}

func loadGuarded(t *testing.T, config string) *guarded {
	t.Helper()
	gatewaytest.SkipOnCompose(t, "controls the upstream")
	g := &guarded{t: t, held: make(chan chan struct{}, 1000)}
	g.upstream = httptest.NewServer(g)
	t.Cleanup(g.upstream.Close)
	g.Gateway = gatewaytest.Load(t, g.aimed(config))
	t.Cleanup(func() { g.await(0, "in_flight") }) // or Kong would report these requests to the next spec's servers
	return g
}

func (g *guarded) aimed(config string) string {
	return strings.ReplaceAll(config, "http://upstream:8080", g.upstream.URL)
}

func (g *guarded) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.arrived.Add(1)
	query := r.URL.Query()
	if query.Has("crash") {
		panic(http.ErrAbortHandler)
	}
	if query.Has("hold") {
		release := make(chan struct{})
		g.held <- release
		select {
		case <-release:
		case <-r.Context().Done():
		case <-g.t.Context().Done():
		}
	}
	delay, _ := time.ParseDuration(query.Get("delay"))
	time.Sleep(delay)
	if status, err := strconv.Atoi(query.Get("status")); err == nil {
		w.WriteHeader(status)
	}
}

// occupy returns once the upstream holds count more requests, sent through the nodes in turn. Any that
// is shed is sent again, since a permit comes back only after its response. release lets them finish.
func (g *guarded) occupy(count int, path string, headers ...string) (release func()) {
	g.t.Helper()
	var releases []chan struct{}
	answers := make(chan harness.Response, count)
	g.Eventually(fmt.Sprintf("the upstream holds %d requests for %s", count, path), func() bool {
		node := g.Nodes[len(releases)%len(g.Nodes)]
		go func() { answers <- node.Get(path+"?hold", headers...) }()
		select {
		case release := <-g.held:
			releases = append(releases, release)
		case <-answers:
		}
		return len(releases) == count
	})
	return func() {
		g.t.Helper()
		for _, release := range releases {
			close(release)
			if r := <-answers; r.Status != http.StatusOK {
				g.t.Fatalf("a held request ended in %v", r)
			}
		}
	}
}

// expectPermits checks that exactly count more requests can be in flight, and leaves them there.
func (g *guarded) expectPermits(count int, path string, headers ...string) (release func()) {
	g.t.Helper()
	release = g.occupy(count, path, headers...)
	for range g.Nodes {
		g.Get(path, headers...).Expect(503)
	}
	return release
}

// queue returns once a request is waiting for a permit on the given node.
func (g *guarded) queue(node int, path string, headers ...string) <-chan harness.Response {
	g.t.Helper()
	before, answer := g.Metric("backpressure_held_requests"), make(chan harness.Response, 1)
	go func() { answer <- g.Nodes[node].Get(path, headers...) }()
	g.await(before+1, "held_requests")
	return answer
}

// await waits for a metric's sum over the nodes.
func (g *guarded) await(want float64, name string, labels ...string) {
	g.t.Helper()
	g.Eventually(fmt.Sprintf("%s%v is %v", name, labels, want), func() bool {
		return g.Metric("backpressure_"+name, labels...) == want
	})
}

func (g *guarded) expectAnswer(answer <-chan harness.Response, status int) {
	g.t.Helper()
	if r := <-answer; r.Status != status {
		g.t.Fatalf("want %d, got %v", status, r)
	}
}

// A shedRecord is what a logging plugin delivers under backpressure.
type shedRecord struct {
	RequestID                      string `json:"request_id"`
	Outcome, Reason, Namespace     string
	Identifier, Identity, Consumer string
	Method, Path, Source           string
	Priority, Limit                int
	RetryAfter                     int `json:"retry_after"`
}

func (g *guarded) awaitRecord(log auditFile) (record shedRecord) {
	g.t.Helper()
	g.Eventually("the log has an audit record", func() bool {
		for line := range strings.Lines(log.text(g.Gateway)) {
			if strings.HasSuffix(line, "\n") && strings.Contains(line, `"backpressure":`) {
				record = decodeJSON[struct{ Backpressure shedRecord }](line).Backpressure
				return true
			}
		}
		return false
	})
	return record
}
