package faults

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// paceRoutes has a new client send count requests to each route at an even rate, through the nodes in
// turn. It returns each route's statuses in order, and the most that an answer was behind the schedule.
func paceRoutes(
	gw *gatewaytest.Gateway,
	routes []string,
	count int,
	interval time.Duration,
) (map[string][]int, time.Duration) {
	statuses, lateness := map[string][]int{}, make([]time.Duration, len(routes))
	c, start := newClient(), time.Now()
	var wg sync.WaitGroup
	for r, route := range routes {
		own := make([]int, count)
		statuses[route] = own
		wg.Go(func() {
			pace(count, interval, func(i int) {
				own[i] = gw.Nodes[i%len(gw.Nodes)].Get("/"+route, c.header()).Status
				lateness[r] = max(lateness[r], time.Since(start)-time.Duration(i)*interval)
			})
		})
	}
	wg.Wait()
	return statuses, slices.Max(lateness)
}

func tally(statuses []int) harness.Tally {
	counts := harness.Tally{}
	for _, status := range statuses {
		counts[status]++
	}
	return counts
}

// apache/apisix#5588
func TestSteadyTrafficIsNeverRefusedAtAWindowsEdge(t *testing.T) {
	t.Parallel()
	var routes, config []string
	for _, algorithm := range []string{"sliding", "fixed", "sliding_log", "token_bucket"} {
		for name, mode := range map[string]string{"local": local, "synchronous": synchronous, "batched": batched} {
			route := name + "-" + algorithm
			routes = append(routes, route)
			config = append(config, route,
				"limit: [48], window_size: [1], identifier: ip, window_type: "+algorithm+mode)
		}
	}
	requests := 8 * scaled(5, 20)
	all, _ := paceRoutes(gatewaytest.Load(t, api(config...)), routes, requests, time.Second/8)
	for route, statuses := range all {
		if got := tally(statuses); got[200] != requests {
			t.Errorf("%s: statuses %v", route, got)
		}
	}
}

// TykTechnologies/tyk#1876
func TestAClientJustOverItsLimitIsLockedOutOnlyByThePenalty(t *testing.T) {
	const (
		size, windows, perWindow = 2 * time.Second, 4, 12
		limit                    = "limit: [10], window_size: [2], identifier: ip" + patientRedis
	)
	t.Parallel()
	gw := gatewaytest.Load(t, api(
		"sliding",
		limit,
		"batched",
		limit+batched,
		"fixed",
		limit+", window_type: fixed",
		"penalty",
		limit+", disable_penalty: false",
	))
	routes := []string{"sliding", "batched", "fixed", "penalty"}
	for range 5 {
		harness.NextWindow(size)
		statuses, lateness := paceRoutes(gw, routes, windows*perWindow, size/perWindow)
		if lateness > size/4 {
			continue // that was not the traffic in question
		}
		for route, statuses := range statuses {
			passed := float64(tally(statuses[perWindow:])[200]) / (windows - 1)
			t.Logf("%s: %.1f pass in each window after the first", route, passed)
			if lockedOut := passed < 5; lockedOut != (route == "penalty") || !lockedOut && (passed < 8 || passed > 11) {
				t.Errorf("%s: statuses %v", route, statuses)
			}
		}
		return
	}
	t.Skip("this machine is too busy to send requests on time")
}

// The changelog of rate-limiting-advanced 3.1
func TestAWindowShorterThanTheSyncRateStillLimits(t *testing.T) {
	t.Parallel()
	const withOvershoot = 6
	syncRate := scaled(2, 10)
	const limit = "limit: [4], window_size: [1], window_type: fixed, identifier: ip, max_overshoot: 0.5"
	gw := gatewaytest.Load(t, api("a", fmt.Sprint(limit, ", sync_rate: ", syncRate, patientRedis)))
	check := func(when string, reached func() bool) {
		burst := harness.Request{Path: "/a", Headers: []string{newClient().header()}}
		admitted := 0
		refused := 0
		start := time.Now()
		gw.Eventually("requests are refused, and pass again, "+when, func() bool {
			got := gw.Flood(20, 10, burst)
			admitted += got[200]
			refused += got[429]
			return refused > 0 && admitted > 2*withOvershoot && reached()
		})
		windows := int(time.Now().Unix()-start.Unix()) + 1
		t.Logf("%s: %d admitted and %d refused in %d windows", when, admitted, refused, windows)
		if admitted > withOvershoot*windows {
			t.Errorf("want at most %d admitted in each", withOvershoot)
		}
	}
	warmAt := time.Now().Add(time.Duration(3*syncRate) * time.Second)
	check("without credit", func() bool { return true })
	time.Sleep(time.Until(warmAt))
	check("with credit", func() bool {
		return gw.Metric("rate_limiting_decisions_total", "outcome=allowed", "source=local") > 0
	})
}

// Redis's clock cannot be set, so the test dates a counter ten minutes ahead of it.
func TestAClockThatIsSetBackLocksNobodyOut(t *testing.T) {
	t.Parallel()
	gw := gatewaytest.Load(t,
		api("a", "limit: [1], window_size: [10], window_type: fixed, identifier: ip"+synchronous+patientRedis))
	c, redis := newClient(), gw.Redis.Client()
	gw.Get("/a", c.header()).Expect(200)

	counter, err := redis.HGet(t.Context(), c.redisKey("a"), "fixed:10").Bytes()
	gw.Must(err)
	at := math.Float64frombits(binary.BigEndian.Uint64(counter))
	binary.BigEndian.PutUint64(counter, math.Float64bits(at+float64((10*time.Minute).Milliseconds())))
	gw.Must(redis.HSet(t.Context(), c.redisKey("a"), "fixed:10", counter).Err())

	gw.Get("/a", c.header()).Expect(429).ExpectBetween("Retry-After", 1, 10)
}

// mailgun/gubernator#225. A process's clock cannot be set, so these nodes run in the test's own.
func TestNodesWithSkewedClocksShareOneWindow(t *testing.T) {
	t.Parallel()
	redis := single(redistest.New(t, redistest.Options{}).Addr())
	for name, policy := range map[string]fleet.Policy{
		"synchronous": {},
		"batched":     {SyncRate: 100 * time.Millisecond, MaxOvershoot: 0.2},
	} {
		t.Run(name, func(t *testing.T) {
			var stores []limiter.Store
			for _, skew := range []time.Duration{-time.Second, time.Second} {
				node := fleet.NewNode(redis.ledger(t), fleet.Options{Now: func() time.Time {
					return time.Now().Add(skew)
				}})
				defer func() { must(t, node.Close(t.Context())) }()
				stores = append(stores, node.Store(policy))
			}
			checks := []limiter.Check{{
				Key:     limiter.Key{Namespace: name, Kind: "ip", Value: string(newClient())},
				Windows: []limiter.Window{{Algorithm: limiter.Sliding, Size: time.Second, Limit: 40}},
			}}
			pace(60, time.Second/20, func(i int) {
				var d limiter.Decision
				before := time.Now()
				must(t, stores[i%2].Take(t.Context(), checks, &d))
				if !d.Allowed {
					t.Errorf("request %d was refused at half the limit: %+v", i, d)
				}
				if d.Now.Before(before.Add(-900*time.Millisecond)) || time.Until(d.Now) > 100*time.Millisecond {
					t.Errorf("request %d was dated %v, by the node's clock and not by Redis's", i, d.Now.Sub(before))
				}
			})
		})
	}
}
