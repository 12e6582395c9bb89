package faults

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/redistest"
)

// A footprint is what a server holds on to.
type footprint struct {
	heapMB, residentMB, goroutines, descriptors float64
}

func footprintOf(gw *gatewaytest.Gateway) footprint {
	m := gw.Scrape()
	return footprint{
		heapMB:      m.Sum("go_memstats_next_gc_bytes") / 2e6, // twice what was live at the last collection
		residentMB:  m.Sum("process_resident_memory_bytes") / 1e6,
		goroutines:  m.Sum("go_goroutines"),
		descriptors: m.Sum("process_open_fds"),
	}
}

func (f footprint) String() string {
	return fmt.Sprintf("heap %.1f MB, resident %.0f MB, %.0f goroutines, %.0f descriptors",
		f.heapMB, f.residentMB, f.goroutines, f.descriptors)
}

// Kong/kong#8508
func TestAFloodOfIdentitiesNeitherGrowsMemoryNorFreesALimitedClient(t *testing.T) {
	t.Parallel()
	const byHeader = "limit: [3], window_size: [86400], identifier: header, header_name: Client"
	values := scaled(1_000, 1_000_000)
	maxKeys := values / 10
	value := func(i int) string {
		if i%5 == 0 {
			return fmt.Sprint(i, strings.Repeat("x", 8000))
		}
		return fmt.Sprint(i)
	}
	for name, mode := range map[string]string{"local": local, "batched": batched + patientRedis} {
		t.Run(name, func(t *testing.T) {
			gw := gatewaytest.Start(t, harness.Options{
				Redis: true, ServerFlags: []string{"-max-keys", fmt.Sprint(maxKeys)}, Config: api("a", byHeader+mode),
			})
			gw.ExpectAdmitted(3, "/a", "Client: greedy")
			flood := func(from, to int) {
				gw.Must(sendValues(gw.Nodes[0].Limiter.Socket, "namespace: a, "+byHeader+mode, from, to, value))
			}
			flood(0, 2*maxKeys)
			full := footprintOf(gw)
			flood(2*maxKeys, values)

			const pluginsPerLoad = 100
			loads := scaled(1, 10)
			for load := range loads {
				config := []string{"a", byHeader + mode}
				for i := range pluginsPerLoad {
					config = append(config, fmt.Sprintf("deleted-%d-%03d", load, i), byHeader+local)
				}
				gw.Load(api(config...))
				for i := range pluginsPerLoad {
					gw.Get("/"+config[2+2*i], "Client: "+value(i)).Expect(200, "RateLimit-Remaining: 2")
				}
			}
			gw.Load(api("a", byHeader+mode))
			after := footprintOf(gw)

			t.Logf("with -max-keys %d and the table full: %v", maxKeys, full)
			t.Logf("after %d values and %d plugins: %v", values, loads*pluginsPerLoad, after)
			if after.heapMB > 1.5*full.heapMB+16 {
				t.Error("the heap has grown")
			}
			m := gw.Scrape()
			keys := m.Sum("rate_limiting_keys")
			evictions := m.Sum("rate_limiting_evictions_total")
			if keys > float64(maxKeys) || evictions < float64(values-maxKeys) {
				t.Errorf("%v keys after %v evictions", keys, evictions)
			}
			gw.Get("/a", "Client: greedy").Expect(429)
		})
	}
}

func TestAMillionClientsFitInTheStatedMemory(t *testing.T) {
	gatewaytest.NeedKong(t) // beside the stand-in, the server has the race detector's memory too
	t.Parallel()
	const (
		byHeader = "limit: [1000000, 1000000, 1000000], window_size: [3600, 86400, 604800], identifier: header, " +
			"header_name: Client"
		mostMB = 400
	)
	for name, mode := range map[string]string{"local": local, "an outage": synchronous} {
		t.Run(name, func(t *testing.T) {
			gw := gatewaytest.Start(t,
				harness.Options{Redis: true, TrustedIPs: "127.0.0.1", Config: api("other", daily(1)+mode)})
			gw.Redis.Kill()
			peak := 0.0
			for from := 0; from < 1_000_000; from += 50_000 {
				gw.Must(
					sendValues(
						gw.Nodes[0].Limiter.Socket,
						"namespace: a, "+byHeader+mode,
						from,
						from+50_000,
						strconv.Itoa,
					),
				)
				peak = max(peak, footprintOf(gw).residentMB)
			}
			t.Logf("at most %.0f MB resident", peak)
			if peak > mostMB {
				t.Errorf("want at most %d", mostMB)
			}
			for range 500 {
				gw.ExpectAdmitted(1, "/other", newClient().header())
			}
		})
	}
}

func TestWithEveryKeyAtItsLimitNewClientsShareACounterOrAskRedis(t *testing.T) {
	t.Parallel()
	const maxKeys = 4
	gw := gatewaytest.Start(t, harness.Options{
		Redis: true, TrustedIPs: "127.0.0.1", ServerFlags: []string{"-max-keys", fmt.Sprint(maxKeys)},
		Config: api("own", daily(3)+local, "shared", daily(3)+batched+patientRedis),
	})
	for range maxKeys {
		gw.ExpectAdmitted(3, "/own", newClient().header())
	}
	gw.Get("/own", newClient().header()).Expect(200)
	gw.ExpectAdmitted(2, "/own", newClient().header())
	gw.ExpectAdmitted(3, "/shared", newClient().header())
	gw.ExpectAdmitted(3, "/shared", newClient().header())
	if gw.Metric("rate_limiting_key_overflows_total") == 0 {
		t.Error("no overflow was counted")
	}
}

// Kong/kong-python-pdk#59
func TestEndlessRefusalsLeakAndLogNothing(t *testing.T) {
	t.Parallel()
	const clients = 16
	slack := 4.0
	if harness.Selected() == harness.Kong && harness.SelectedFrontEnd() == harness.PDK {
		slack = 2 * clients // each of two workers may keep a connection for each client
	}
	refusals := scaled(400, 200_000)
	gw := gatewaytest.Load(t, api("a", daily(1)+patientRedis)).On(0)
	gw.ExpectAdmitted(1, "/a")
	refuse := func(count int) {
		expectTally(t, gw.Flood(count, clients, harness.Request{Path: "/a"}), harness.Tally{429: count})
	}
	refuse(refusals / 10)
	before, logged := footprintOf(gw), len(gw.KongLog()+gw.ServerLog())

	refuse(refusals)
	gw.Eventually("goroutines and descriptors are back where they were", func() bool {
		now := footprintOf(gw)
		return now.goroutines <= before.goroutines+slack && now.descriptors <= before.descriptors+slack
	})
	after := footprintOf(gw)
	t.Logf("before: %v; after %d refusals: %v", before, refusals, after)
	if after.heapMB > before.heapMB+2 {
		t.Error("the heap has grown")
	}
	if grown := len(gw.KongLog()+gw.ServerLog()) - logged; grown > 0 {
		t.Errorf("the logs grew by %d bytes", grown)
	}
}

// The figures in docs/redis.md are what this test logs.
func TestWhatAClientCostsRedisInMemory(t *testing.T) {
	t.Parallel()
	const nodes, mostBytes = 3, 2000
	window := func(algorithm limiter.Algorithm, size time.Duration) limiter.Window {
		return limiter.Window{Algorithm: algorithm, Size: size, Limit: 1000}
	}
	hour := window(limiter.Sliding, time.Hour)
	for _, tc := range []struct {
		name     string
		requests int
		windows  []limiter.Window
	}{
		{"one window", nodes, []limiter.Window{hour}},
		{"three windows", nodes, []limiter.Window{
			window(limiter.Sliding, time.Minute), hour, window(limiter.Sliding, 24*time.Hour),
		}},
		{"a log of 100 requests", 100, []limiter.Window{window(limiter.SlidingLog, time.Hour)}},
	} {
		redis := redistest.New(t, redistest.Options{})
		var stores []limiter.Store
		for range nodes {
			node := fleet.NewNode(single(redis.Addr()).ledger(t), fleet.Options{})
			t.Cleanup(func() { must(t, node.Close(context.Background())) })
			stores = append(stores, node.Store(fleet.Policy{Fallback: fleet.FallbackFail}))
		}
		check := limiter.Check{
			Key:     limiter.Key{Namespace: uuid.NewString(), Kind: "consumer", Value: uuid.NewString()},
			Windows: tc.windows,
		}
		for i := range tc.requests {
			must(t, stores[i%nodes].Take(t.Context(), []limiter.Check{check}, new(limiter.Decision)))
		}
		var bytes int64
		for _, key := range redis.Client().Keys(t.Context(), "*").Val() {
			bytes += redis.Client().MemoryUsage(t.Context(), key, 0).Val()
		}
		t.Logf("%s: %d bytes", tc.name, bytes)
		if bytes == 0 || bytes > mostBytes {
			t.Errorf("want at most %d", mostBytes)
		}
	}
}
