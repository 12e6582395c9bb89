package gatewaytest

import (
	"net/http"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
)

// A Response can check itself.
type Response struct {
	harness.Response

	t       testing.TB
	request harness.Request
}

// Do sends a request through the next node in turn, and ends the test if there is no answer.
// Other goroutines use the methods of [harness.Node].
func (g *Gateway) Do(r harness.Request) Response {
	g.t.Helper()
	resp := g.Nodes[g.turn%len(g.Nodes)].Do(r)
	g.turn++
	g.Must(resp.Err)
	return Response{Response: resp, t: g.t, request: r}
}

// Get is [Gateway.Do] for a GET. Each header is "Name: value".
func (g *Gateway) Get(path string, headers ...string) Response {
	g.t.Helper()
	return g.Do(harness.Request{Path: path, Headers: headers})
}

// On returns a view of the gateway whose requests, metrics and logs are those of one node.
func (g *Gateway) On(node int) *Gateway {
	stack := *g.Stack
	stack.Nodes = g.Nodes[node : node+1]
	return &Gateway{Stack: &stack, t: g.t, whole: g.whole, before: g.before}
}

// Send sends count GETs, one after the other, and tallies their statuses.
func (g *Gateway) Send(count int, path string, headers ...string) harness.Tally {
	g.t.Helper()
	tally := harness.Tally{}
	for range count {
		tally[g.Get(path, headers...).Status]++
	}
	return tally
}

// ExpectAdmitted checks that exactly count more GETs pass, and returns the 429 that follows them.
func (g *Gateway) ExpectAdmitted(count int, path string, headers ...string) Response {
	g.t.Helper()
	for i := range count {
		if r := g.Get(path, headers...); r.Status != http.StatusOK {
			g.t.Fatalf("GET %s %q: %d admitted, want %d; then %v", path, headers, i, count, r.Response)
		}
	}
	r := g.Get(path, headers...)
	if r.Status != http.StatusTooManyRequests {
		g.t.Fatalf("GET %s %q: want 429 after %d admitted, got %v", path, headers, count, r.Response)
	}
	return r
}

// Expect checks the status and these headers, each "Name: value". With no value, as in "Name:", the
// header must be absent. A mismatch ends the test.
func (r Response) Expect(status int, headers ...string) Response {
	r.t.Helper()
	matches := r.Status == status
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		matches = matches && strings.Join(r.Header.Values(name), ", ") == strings.TrimSpace(value)
	}
	if !matches {
		r.t.Fatalf("%s %q: want %d %q, got %v", r.request.Path, r.request.Headers, status, headers, r.Response)
	}
	return r
}

// ExpectBetween checks that a header is a whole number from low to high.
func (r Response) ExpectBetween(header string, low, high int) Response {
	r.t.Helper()
	if n := r.Int(header); n < low || n > high {
		r.t.Fatalf("%s: want %s from %d to %d, got %v", r.request.Path, header, low, high, r.Response)
	}
	return r
}
