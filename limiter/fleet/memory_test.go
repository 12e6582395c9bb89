package fleet_test

import (
	"context"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/internal/table"
	"rate-limiting-go/limiter/keytable"
	"rate-limiting-go/limiter/memory"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The table here is a thirty-second of the default one, whose 230 MB these figures scale to.
func TestMemoryStaysWithinItsBoundInEveryState(t *testing.T) {
	const maxKeys, maxBytes = table.DefaultKeys / 32, table.DefaultKeys / 32 * table.BytesPerKey
	window := func(a limiter.Algorithm, size time.Duration) limiter.Window {
		return limiter.Window{Algorithm: a, Size: size, Limit: 100}
	}
	three := []limiter.Window{
		window(limiter.Sliding, time.Hour),
		window(limiter.Sliding, limiter.Day),
		window(limiter.Sliding, limiter.Month),
	}
	for name, c := range map[string]struct {
		check             limiter.Check
		local, down, lose bool
		keys, requests    int // to offer, and for each of them
	}{
		"local":         {check: limiter.Check{Windows: daily}, local: true, keys: maxKeys, requests: 1},
		"synchronous":   {check: limiter.Check{Windows: daily}, keys: maxKeys, requests: 1},
		"three windows": {check: limiter.Check{Windows: three}, keys: 24_000, requests: 1},
		"logs": {
			check: limiter.Check{Windows: []limiter.Window{window(limiter.SlidingLog, time.Hour)}},
			local: true, keys: 20_000, requests: 5,
		},
		"an outage": {check: limiter.Check{Windows: daily}, down: true, keys: 17_000, requests: 1},
		"an outage, three windows": {
			check: limiter.Check{Windows: three, Ban: time.Hour},
			down:  true, keys: 10_000, requests: 1,
		},
		"lost replies": {check: limiter.Check{Windows: three}, lose: true, keys: 10_000, requests: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				before := liveHeap()
				keys, backend := (*keytable.Table)(table.New(maxKeys, maxBytes)), &lenientBackend{}
				backend.down.Store(c.down)
				backend.lose.Store(c.lose)
				node := fleet.NewNode(backend, fleet.Options{Keys: keys})
				store := node.Store(fleet.Policy{})
				if c.local {
					store = memory.New(memory.Options{Keys: keys})
				}
				checks, d := []limiter.Check{c.check}, new(limiter.Decision)
				for i := range c.keys * c.requests {
					checks[0].Key = limiter.Key{Kind: "header", Value: limiter.Digest(strconv.Itoa(i / c.requests))}
					_ = store.Take(t.Context(), checks, d)
				}

				used, stats := liveHeap()-before, keys.Stats()
				t.Logf("%d MB and %d keys for each million", used*32/1e6, stats.Keys*32)
				if c.lose { // the calls of keys without room, which do not grow with the table
					used -= 1_500_000
				}
				if used > maxBytes*11/10 || used < maxBytes*2/3 || (stats.Keys == c.keys) != (c.keys == maxKeys) {
					t.Errorf("the heap has grown by %d bytes; %+v", used, stats)
				}
				stopped, stop := context.WithCancel(t.Context())
				stop()
				_ = node.Close(stopped)
			})
		})
	}
}

func TestAnOutagePinsNoKeyWhoseWindowsHaveEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := keytable.New(100)
		backend := &lenientBackend{}
		lost := losses{}
		backend.down.Store(true)
		node := fleet.NewNode(backend, fleet.Options{Keys: keys, Uncounted: lost.add})
		defer node.Close(t.Context())
		checks := []limiter.Check{{Windows: []limiter.Window{{Algorithm: limiter.Fixed, Size: time.Second, Limit: 1}}}}
		for i := range 1000 {
			var d limiter.Decision
			checks[0].Key.Value = strconv.Itoa(i)
			_ = node.Store(fleet.Policy{}).Take(t.Context(), checks, &d)
			if !d.Allowed {
				t.Fatalf("the first request of client %d was refused", i)
			}
			time.Sleep(25 * time.Millisecond)
			synctest.Wait() // a retry pins the keys that it carries, which in so small a table are all
		}
		time.Sleep(time.Second)
		synctest.Wait()
		keys.Sweep()
		if keys.Stats().Keys != 0 || node.Stats()[""].Unsynced != 0 || len(lost) > 0 {
			t.Errorf("the table: %+v; the node: %+v; lost: %v", keys.Stats(), node.Stats(), lost)
		}
	})
}

func TestAnOutageKeepsARefundThatEmptiesItsCounter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys, backend := keytable.New(100), &lenientBackend{}
		node := fleet.NewNode(backend, fleet.Options{Keys: keys})
		store, checks := node.Store(fleet.Policy{}), request("a")
		var d limiter.Decision
		_ = store.Take(t.Context(), checks, &d)
		backend.down.Store(true)
		_ = store.Adjust(checks[0], d.Now, -1)
		time.Sleep(time.Minute)
		keys.Sweep()
		backend.down.Store(false)
		if err := node.Close(t.Context()); err != nil || backend.units.Load() != -1 {
			t.Errorf("the backend was sent %d; %v", backend.units.Load(), err)
		}
	})
}

func TestAFloodInAnOutageLeavesAnotherNamespaceItsOwnCounters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, lost := &lenientBackend{}, map[string]int64{}
		backend.down.Store(true)
		node := fleet.NewNode(backend, fleet.Options{
			Keys:      keytable.New(2000),
			Uncounted: func(namespace string, _ fleet.Loss, hits int64) { lost[namespace] += hits },
		})
		admit := func(namespace string, clients int) (admitted int64) {
			checks := []limiter.Check{
				{Windows: []limiter.Window{{Algorithm: limiter.Fixed, Size: time.Hour, Limit: 1}}},
			}
			for i := range clients {
				var d limiter.Decision
				checks[0].Key = limiter.Key{Namespace: namespace, Value: strconv.Itoa(i)}
				_ = node.Store(fleet.Policy{}).Take(t.Context(), checks, &d)
				if d.Allowed {
					admitted++
				}
			}
			return admitted
		}
		flood, first := admit("flood", 3000), admit("other", 500)
		flood += admit("flood", 3000)
		if again := admit("other", 500); first != 500 || again != 0 {
			t.Errorf("of 500 clients with a limit of 1, %d passed once and %d twice", first, again)
		}
		backend.down.Store(false)
		err := node.Close(t.Context())
		if err != nil || lost["other"] != 0 || backend.units.Load()+lost["flood"] != flood+first {
			t.Errorf("%d admitted, %d counted and %v uncounted; %v", flood+first, backend.units.Load(), lost, err)
		}
	})
}
