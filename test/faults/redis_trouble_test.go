package faults

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

func awaitLog(gw *gatewaytest.Gateway, text string) {
	gw.Eventually("the server's log says "+text, func() bool { return strings.Contains(gw.ServerLog(), text) })
}

func TestASlowRedisIsAnOutage(t *testing.T) {
	t.Parallel()
	network := newLink(t, redistest.New(t, redistest.Options{}).Addr())
	d := single(network.Listen)
	gw := gatewaytest.Load(t, api("a", daily(plenty)+d.fields())).On(0)
	c, sent := newClient(), 1
	gw.Get("/a", c.header()).Expect(200)
	awaitSync(gw)

	network.poison("downstream", "latency", `"latency": 1550, "jitter": 350`)
	for ; !degraded(gw); sent++ {
		gw.Get("/a", c.header()).Expect(200)
		if sent > 5 {
			t.Fatalf("%d requests have waited, and the node is not degraded", sent)
		}
	}

	// It stays so although the probes are answered, since they are answered late.
	remote, probes := decisions(gw, "a", "redis"), func() float64 {
		return gw.Metric("rate_limiting_redis_calls_total", "script=probe")
	}
	before := probes()
	gw.Eventually("Redis has answered some probes", func() bool {
		gw.Get("/a", c.header()).Expect(200)
		sent++
		return probes() >= before+3
	})
	if changes := stateChanges(gw); !strings.HasSuffix(changes, "slow") || decisions(gw, "a", "redis") != remote {
		t.Errorf("Kong's log says %q; %d more requests waited for Redis", changes, decisions(gw, "a", "redis")-remote)
	}
	network.heal()
	d.expectCounts(t, gw, "a", map[client]int{c: sent})
}

func TestAScriptsOwnErrorSparesOtherRoutes(t *testing.T) {
	for name, tc := range map[string]struct {
		start         func(*testing.T) *redistest.Server
		fields, cause string
		logged        string
	}{
		"an ACL without a command": {
			func(t *testing.T) *redistest.Server {
				return redistest.New(t, redistest.Options{Config: []string{"user default on nopass ~* &* +@all -llen"}})
			},
			", window_type: sliding_log", "auth", "Redis is refusing some calls",
		},
		"keys in several slots": {
			func(t *testing.T) *redistest.Server { return redistest.NewShardedEndpoint(t) },
			", rules: [{name: all, identifier: route, limit: [1000], window_size: [86400]}]",
			"cluster", "connection_is_proxied",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := single(tc.start(t).Addr()).patient().fields()
			gw := gatewaytest.Load(t,
				api("broken", daily(100)+tc.fields+redis, "sound", daily(10)+", fault_tolerant: false"+redis))
			c, statuses := newClient(), harness.Tally{}
			for range 12 {
				expectTally(t, gw.Send(2, "/broken", c.header()), harness.Tally{200: 2})
				statuses[gw.Get("/sound", c.header()).Status]++
			}
			expectTally(t, statuses, harness.Tally{200: 10, 429: 2})
			awaitLog(gw, tc.logged)
			counted := gw.Metric("rate_limiting_redis_errors_total", "cause="+tc.cause)
			if counted == 0 || stateChanges(gw) != "" {
				t.Errorf("%v errors were counted, and Kong's log says %q of outages", counted, stateChanges(gw))
			}
		})
	}
}

func TestAKilledServersPermitsComeBackWhileALiveOnesStay(t *testing.T) {
	t.Parallel()
	var requests sync.WaitGroup
	defer requests.Wait()
	upstream := newHoldingUpstream()
	defer close(upstream.release)
	gw := gatewaytest.Start(
		t,
		harness.Options{Nodes: 2, Workers: 1, Redis: true, Backpressure: true, Upstream: upstream, Config: `
services: [{name: api, url: "http://upstream:8080", routes: [{name: a, paths: [/]}]}]
plugins: [{name: backpressure-go, config: {namespace: a, max_concurrent: 5, redis: {timeout: 20000}}}]`},
	)
	hold := func(node *harness.Node, count int64) {
		want := upstream.held.Load() + count
		for range count {
			requests.Go(func() { node.Get("/hold") })
		}
		gw.Eventually("the upstream holds the requests", func() bool { return upstream.held.Load() == want })
	}
	live, killed := gw.Nodes[0], gw.Nodes[1]
	hold(live, 2)
	hold(killed, 3)
	gw.On(0).Get("/").Expect(503)

	killed.Backpressure.Kill()
	killedAt := time.Now()
	gw.On(0).Eventually("the route serves again", func() bool { return live.Get("/").Status == 200 })
	t.Log("the route served again after", time.Since(killedAt).Round(100*time.Millisecond))

	// The live node's permits are older than those that have run out, and still count.
	gw.Eventually("only they are left", func() bool {
		return gw.Redis.Client().ZCard(t.Context(), "rl:permits1:{a::}:held").Val() == 2
	})
	hold(live, 3)
	gw.On(0).Get("/").Expect(503)
}

// A holdingUpstream answers /hold only once release is closed.
type holdingUpstream struct {
	held    atomic.Int64
	release chan struct{}
}

func newHoldingUpstream() *holdingUpstream { return &holdingUpstream{release: make(chan struct{})} }

func (u *holdingUpstream) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/hold" {
		u.held.Add(1)
		<-u.release
	}
}
