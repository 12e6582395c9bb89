package faults

import (
	"strings"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// envoyproxy/ratelimit#462
func TestASilentRedisDelaysOnlyTheFirstRequests(t *testing.T) {
	inRedisModes(t, func(t *testing.T, mode string) {
		const limit, before = 40, 10
		gw := gatewaytest.Load(t, api("a", daily(limit)+mode))
		warmUp(gw, "a", mode)
		c := newClient()
		gw.Send(before, "/a", c.header())
		awaitSync(gw)
		gw.Must(gw.Redis.Stall())

		admitted := before
		for i := range gw.Nodes {
			node := gw.On(i)
			statuses := harness.Tally{}
			waited := 0
			for range 2 * limit {
				r := node.Get("/a", c.header())
				statuses[r.Status]++
				if r.Took > redisconn.DefaultTimeout*3/4 {
					waited++
				}
			}
			// A node's last answer from Redis may lack the other's last hits.
			left := limit - before
			if statuses[200] < left || statuses[200] > left+3 || statuses[200]+statuses[429] != 2*limit || waited > 2 {
				t.Errorf("node %d: statuses %v, of which %d waited; want about %d admitted, and at most 2 to wait",
					i, statuses, waited, left)
			}
			admitted += statuses[200]
		}

		gw.Must(gw.Redis.Resume()) // it now runs the calls that the nodes had given up on
		single(gw.RedisAddr).expectCounts(t, gw, "a", map[client]int{c: admitted})
		gw.Get("/a", c.header()).Expect(429)
	})
}

func TestFallbackAllowAdmitsEverythingAndCountsItAfterwards(t *testing.T) {
	inRedisModes(t, func(t *testing.T, mode string) {
		redis := redistest.New(t, redistest.Options{})
		network := newLink(t, redis.Addr())
		gw := gatewaytest.Load(t, api("a", daily(5)+", fallback: allow"+mode+single(network.Listen).fields()))
		c := newClient()
		gw.Send(2, "/a", c.header())
		network.Stop()
		expectTally(t, gw.Send(30, "/a", c.header()), harness.Tally{200: 30})

		gw.Must(network.Start())
		awaitSync(gw)
		if got := used(t, single(redis.Addr()).ledger(t), "a", c); got < 5 || got > 32 {
			t.Errorf("Redis holds %d, want from the limit to the 32 that passed", got)
		}
		expectTally(t, gw.Send(4, "/a", c.header()), harness.Tally{429: 4})
	})
}

func TestTheTimeoutBoundsAWaitBehindOtherRequests(t *testing.T) {
	const requests = 1000 // four pipelines on the one connection, of which the last would end after 3.2s
	network := newLink(t, redistest.New(t, redistest.Options{}).Addr())
	d := single(network.Listen)
	d.ReadTimeout = time.Second
	d.PoolSize = 1
	gw := gatewaytest.Load(t, api("a", daily(plenty)+d.fields())).On(0)
	c := newClient()
	gw.Get("/a", c.header()).Expect(200)

	network.poison("downstream", "latency", `"latency": 800`)
	expectTally(t, gw.Flood(requests, requests, harness.Request{Path: "/a", Headers: []string{c.header()}}),
		harness.Tally{200: requests})
	if inTime := gw.Metric("rate_limiting_decision_duration_seconds_bucket", "le=2.5"); inTime != requests+1 {
		t.Errorf("%v requests were not decided within 2.5s", requests+1-inTime)
	}
	if decisions(gw, "a", "fallback") == 0 {
		t.Error("no request ran out of time")
	}
	network.heal()
	d.expectCounts(t, gw, "a", map[client]int{c: requests + 1})
}

// envoyproxy/ratelimit#1191
func TestCountingMovesOnFromADemotedPrimary(t *testing.T) {
	t.Parallel()
	old, promoted := redistest.New(t, redistest.Options{}), redistest.New(t, redistest.Options{})
	name := redistest.NewProxy(t, old)
	redis := single(name.Addr()).fields()
	gw := gatewaytest.Load(t, api("a", daily(plenty)+redis, "probe", daily(5)+redis))
	load := startTraffic(t, gw, "a", newClient(), newClient())

	gw.Must(old.Client().Do(t.Context(), "REPLICAOF", "127.0.0.1", promoted.Port).Err())
	gw.Eventually("Kong's log names the cause", func() bool { return strings.Contains(stateChanges(gw), "readonly") })
	name.Retarget(promoted)
	if took := awaitSharing(t, gw, newClient); took > 5*time.Second {
		t.Error("want at most 5s")
	}
	load.expectAllPassed()
}

func TestADemotedPrimaryIsNoOutageIfItsNameHasMovedOn(t *testing.T) {
	t.Parallel()
	old, promoted := redistest.New(t, redistest.Options{}), redistest.New(t, redistest.Options{})
	name := redistest.NewProxy(t, old)
	gw := gatewaytest.Load(t, api("a", daily(plenty)+single(name.Addr()).fields())).On(0)
	load := startTraffic(t, gw, "a", newClient(), newClient())

	name.Retarget(promoted)
	gw.Must(old.Client().Do(t.Context(), "REPLICAOF", "127.0.0.1", promoted.Port).Err())
	gw.Eventually("the new primary counts", func() bool { return promoted.Client().DBSize(t.Context()).Val() >= 2 })
	load.expectAllPassed()
	if changes := stateChanges(gw); strings.Contains(changes, "readonly") {
		t.Errorf("want no outage, got: %s", changes)
	}
}

// awaitSharing returns how long it takes until both nodes count together on the route /probe, which
// has a limit of 5.
func awaitSharing(t *testing.T, gw *gatewaytest.Gateway, newClient func() client) time.Duration {
	t.Helper()
	start := time.Now()
	gw.Eventually("the nodes count together", func() bool {
		c := newClient().header()
		gw.On(0).Get("/probe", c).Expect(200)
		gw.On(1).Get("/probe", c).Expect(200)
		return gw.On(0).Get("/probe", c).Int("RateLimit-Remaining") == 2
	})
	took := time.Since(start)
	t.Log("shared counting resumed after", took.Round(10*time.Millisecond))
	gw.ExpectAdmitted(5, "/probe", newClient().header())
	return took
}

// Kong/kong#2382
func TestEachRedisFaultIsLoggedOnceAndChargesNothingTwice(t *testing.T) {
	inRedisModes(t, func(t *testing.T, mode string) {
		redis := redistest.New(t, redistest.Options{Config: []string{
			"user app on >secret ~* +@all",
			"enable-debug-command local", "rdbcompression no", "loading-process-events-interval-bytes 1024",
		}})
		proxy := redistest.NewProxy(t, redis)
		network := newLink(t, proxy.Addr())
		d := single(network.Listen)
		d.Username = "app"
		d.Password = "secret"
		gw := gatewaytest.Load(t, api("a", daily(plenty)+mode+d.fields())).On(0)

		do := func(command ...any) {
			if err := redis.Client().WithTimeout(time.Minute).Do(t.Context(), command...).Err(); err != nil {
				t.Error(command, err)
			}
		}
		var loading sync.WaitGroup
		faults := []struct {
			logged     string
			begin, end func()
		}{
			{"connection", network.Stop, func() { gw.Must(network.Start()) }},
			{"auth",
				func() { do("ACL", "SETUSER", "app", "resetpass", ">other"); do("CLIENT", "KILL", "USER", "app") },
				func() { do("ACL", "SETUSER", "app", ">secret") }},
			{"oom", func() { do("CONFIG", "SET", "maxmemory", 1) }, func() { do("CONFIG", "SET", "maxmemory", 0) }},
			{"loading",
				func() {
					do("DEBUG", "POPULATE", 3000, "ballast", 1024)
					do("CONFIG", "SET", "key-load-delay", 10_000)
					loading.Go(func() { do("DEBUG", "RELOAD") })
				},
				func() { do("CONFIG", "SET", "key-load-delay", 0); loading.Wait() }},
			{"timeout", func() { proxy.Lose(redistest.Silence) }, func() { proxy.Lose(redistest.NoLoss) }},
		}

		load := startTraffic(t, gw, "a", newClient(), newClient())
		do("SCRIPT", "FLUSH") // which is routine, and not logged
		load.await(50)
		var want []string
		expectLogged := func(change string) {
			want = append(want, change)
			gw.Eventually("Kong's log says "+strings.Join(want, " "), func() bool {
				return stateChanges(gw) == strings.Join(want, " ")
			})
			load.await(20)
		}
		for _, fault := range faults {
			fault.begin()
			expectLogged(fault.logged)
			fault.end()
			expectLogged("up")
		}
		d.expectCounts(t, gw, "a", load.expectAllPassed())
		if got := stateChanges(gw); got != strings.Join(want, " ") {
			t.Errorf("Kong's log says %q, want %q", got, want)
		}
	})
}
