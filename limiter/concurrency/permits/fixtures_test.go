package permits_test

import (
	"context"
	"flag"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/concurrency/fairshare"
	"rate-limiting-go/limiter/concurrency/permits"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/test/redistest"
)

const (
	ms = time.Millisecond

	// long outlasts any test.
	long = 10 * time.Minute
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

var key = limiter.Key{Namespace: "payments"}

// oneOf asks for one of so many permits, and does not wait.
func oneOf(concurrent int) permits.Request {
	return permits.Request{
		Key:    key,
		Hold:   long,
		Limits: permits.Limits{Concurrent: concurrent, Queue: 100, FaultTolerant: true, Nodes: 2},
	}
}

// patient makes r wait in a lane.
func patient(r permits.Request, priority int) permits.Request {
	r.Priority = priority
	r.Wait = long
	return r
}

// A node is a table that can check itself.
type node struct {
	*permits.Table
	t *testing.T
}

func options() permits.Options { return permits.Options{MaxKeys: 100, Waiting: fairshare.New(100)} }

func localNode(t *testing.T, opts permits.Options) node { return node{permits.New(nil, opts), t} }

func redisNode(t *testing.T, opts redisconn.Options) node {
	opts.ReadTimeout = 30 * time.Second // a busy machine is no outage
	client := redisconn.New(opts, nil)
	t.Cleanup(func() { client.Close() })
	return node{permits.New(permits.NewRedis(client, "test"), options()), t}
}

func redisNodes(t *testing.T) (server *redistest.Server, a, b node) {
	server = redistest.New(t, redistest.Options{})
	opts := redisconn.Options{Addr: server.Addr()}
	return server, redisNode(t, opts), redisNode(t, opts)
}

// take expects r to be granted so many times.
func (n node) take(count int, r permits.Request) (taken []permits.Permit) {
	n.t.Helper()
	for range count {
		taken = append(taken, expectDecision(n.t, n.ask(n.t.Context(), r), "").Permit)
	}
	return taken
}

func (n node) expectRefusal(r permits.Request, want permits.Refusal) {
	n.t.Helper()
	expectDecision(n.t, n.ask(n.t.Context(), r), want)
}

func (n node) release(taken ...permits.Permit) {
	n.t.Helper()
	for _, p := range taken {
		if !n.Release(p, 0) {
			n.t.Fatalf("%+v was not out", p)
		}
	}
}

func (n node) ask(ctx context.Context, r permits.Request) <-chan permits.Decision {
	decided := make(chan permits.Decision, 1)
	go func() { decided <- n.Acquire(ctx, r) }()
	return decided
}

// queue returns once r is waiting.
func (n node) queue(r permits.Request) <-chan permits.Decision {
	n.t.Helper()
	before := n.Stats()[r.Key.Namespace].Waiting
	decided := n.ask(n.t.Context(), r)
	eventually(n.t, "the request waits", func() bool { return n.Stats()[r.Key.Namespace].Waiting > before })
	return decided
}

func (n node) awaitIdle() {
	n.t.Helper()
	eventually(n.t, "the table has forgotten every key", func() bool { return !n.Busy() })
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(ms) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// expectDecision waits for a decision with the given refusal, or none.
func expectDecision(t *testing.T, decided <-chan permits.Decision, want permits.Refusal) permits.Decision {
	t.Helper()
	select {
	case d := <-decided:
		if d.Refusal != want {
			t.Fatalf("got %+v, want the refusal %q", d, want)
		}
		return d
	case <-time.After(30 * time.Second):
		t.Fatal("the request is still waiting")
		return permits.Decision{}
	}
}
