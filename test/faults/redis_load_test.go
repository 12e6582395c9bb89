package faults

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// commandsInASecond waits a second, and returns how many commands Redis ran meanwhile.
func commandsInASecond(t *testing.T, gw *gatewaytest.Gateway) int {
	total := func() int {
		info := gw.Redis.Client().InfoMap(t.Context(), "stats")
		must(t, info.Err())
		commands, err := strconv.Atoi(info.Item("Stats", "total_commands_processed"))
		must(t, err)
		return commands
	}
	before := total()
	time.Sleep(time.Second)
	return total() - before - 1 // the first INFO
}

func TestIdleInstancesCostRedisNothing(t *testing.T) {
	t.Parallel()
	instances := scaled(50, 1000)
	var config []string
	for i := range instances {
		config = append(config, fmt.Sprintf("idle-%04d", i), daily(plenty)+", sync_rate: 0.1"+patientRedis)
	}
	gw := gatewaytest.Start(t, harness.Options{Redis: true, Config: api(config...)})
	for i := range instances {
		gw.Get("/" + config[2*i]).Expect(200)
	}
	gw.Eventually("Redis has nothing to do", func() bool { return commandsInASecond(t, gw) == 0 })
}

func TestRequestsForAKeyThatRedisRejectsDoNotPileUp(t *testing.T) {
	t.Parallel()
	const requests = 2000
	gw := gatewaytest.Start(
		t,
		harness.Options{
			Redis:      true,
			TrustedIPs: "127.0.0.1",
			Config:     api("taken", daily(plenty)+synchronous+patientRedis),
		},
	)
	c := newClient()
	gw.Must(gw.Redis.Client().Set(t.Context(), c.redisKey("taken"), "another program's", 0).Err())
	expectTally(t, gw.Flood(requests, 4, harness.Request{Path: "/taken", Headers: []string{c.header()}}),
		harness.Tally{200: requests})

	// The node retries a few of its calls once a second, so any two seconds hold a retry.
	if got := commandsInASecond(t, gw) + commandsInASecond(t, gw); got >= requests {
		t.Errorf("Redis ran %d commands in two idle seconds", got)
	}
	gw.Must(gw.Redis.Client().Del(t.Context(), c.redisKey("taken")).Err())
	single(gw.RedisAddr).expectCounts(t, gw, "taken", map[client]int{c: requests})
}

// heavyLimits is the fields of 17 limits by IP address, each with 8 windows that no test fills.
func heavyLimits() string {
	windows := fmt.Sprintf("identifier: ip, limit: [%s], window_size: [60, 120, 300, 600, 1800, 3600, 7200, 86400]",
		strings.Join(slices.Repeat([]string{strconv.Itoa(plenty)}, 8), ", "))
	rules := make([]string, 16)
	for i := range rules {
		rules[i] = fmt.Sprintf("{name: r%d, %s}", i, windows)
	}
	return windows + ", rules: [" + strings.Join(rules, ", ") + "]"
}

// Both routes would admit everything in an outage, so one that is only imagined shows in the counts.
func TestAHeavyRouteIsNoOutageForOthersOrItself(t *testing.T) {
	const lenient, limit = synchronous + ", fallback: allow", 50
	config := api("heavy", heavyLimits()+lenient, "light", daily(limit)+lenient)
	gw := gatewaytest.Start(t, harness.Options{Redis: true, TrustedIPs: "127.0.0.1", Config: config})
	connections := scaled(300, 1000)
	flooder, other := newClient(), newClient()

	flooded := make(chan harness.Tally)
	request := harness.Request{Path: "/heavy", Headers: []string{flooder.header()}}
	go func() { flooded <- gw.Flood(4*connections, connections, request) }()
	gw.Eventually("the flood has begun", func() bool { return decisions(gw, "heavy", "redis") > connections })
	start := time.Now()
	light := gw.Flood(2*limit, 4, harness.Request{Path: "/light", Headers: []string{other.header()}})
	lightTook := time.Since(start)
	heavy := <-flooded
	t.Logf("the heavy route got %v; the light one's requests took %v each", heavy, lightTook*4/(2*limit))

	expectTally(t, light, harness.Tally{200: limit, 429: limit})
	if heavy[200]+heavy[503] != 4*connections {
		t.Errorf("the heavy route got %v", heavy)
	}
	unchecked := decisions(gw, "heavy", "fallback") + decisions(gw, "light", "fallback")
	if changes := stateChanges(gw); changes != "" || unchecked > 0 {
		t.Errorf("Kong's log says %q of Redis, and %d requests passed unchecked", changes, unchecked)
	}
	remaining := gw.Get("/heavy", flooder.header()).Expect(200).Header.Get("X-RateLimit-Remaining-Day")
	if remaining != strconv.Itoa(plenty-heavy[200]-1) {
		t.Errorf("%s remain after %d requests", remaining, heavy[200]+1)
	}
}
