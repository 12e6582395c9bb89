package fleet_test

import (
	"context"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/memory"
)

// How nodes behave together is tested against Redis, in package redisstore and in test/simulation.
// These tests are about what a node costs.

// A lenientBackend allows everything, and reports that one unit has been used.
type lenientBackend struct {
	confirmed  atomic.Int64 // calls
	units      atomic.Int64 // in the deltas of the calls that were answered
	heartbeats atomic.Int64
	lose       atomic.Bool   // replies
	down       atomic.Bool   // nothing is sent
	delay      time.Duration // of each Confirm
}

func (l *lenientBackend) answer(calls []*fleet.Call) {
	if l.down.Load() {
		return
	}
	for _, call := range calls {
		if !l.lose.Load() {
			l.units.Add(call.Counters[0].Delta.Latest.Units)
		}
		call.Sent = true
		call.Answered = !l.lose.Load()
		call.Now = time.Duration(time.Now().UnixNano())
		for i := range call.Counters {
			c := counter.Counter{Window: call.Counters[i].Window}
			c.Advance(call.Now.Milliseconds())
			call.Counters[i].State = counter.State{At: c.At, Count: 1}
		}
	}
}

func (l *lenientBackend) Take(_ context.Context, calls []*fleet.Call) (bool, error) {
	l.answer(calls)
	if l.lose.Load() || l.down.Load() {
		return false, context.DeadlineExceeded
	}
	return true, nil
}

func (l *lenientBackend) Confirm(_ context.Context, calls []*fleet.Call) {
	l.confirmed.Add(int64(len(calls)))
	time.Sleep(l.delay)
	l.answer(calls)
}

func (l *lenientBackend) Heartbeat(_ context.Context, _, _ string, ttl time.Duration) (fleet.Membership, error) {
	l.heartbeats.Add(1)
	return fleet.Membership{Nodes: 1, Joined: 1, Now: 1 + ttl}, nil
}

var daily = []limiter.Window{{Algorithm: limiter.Sliding, Size: 24 * time.Hour, Limit: 1e9}}

func request(who string) []limiter.Check {
	return []limiter.Check{{Key: limiter.Key{Namespace: "payments", Kind: "consumer", Value: who}, Windows: daily}}
}

// batching returns a warm node, which does not tick during a test.
func batching(tb testing.TB) (*fleet.Node, limiter.Store) {
	node := fleet.NewNode(&lenientBackend{}, fleet.Options{})
	tb.Cleanup(func() { _ = node.Close(context.Background()) })
	store := node.Store(fleet.Policy{SyncRate: time.Hour, MaxOvershoot: 1})
	for d := (limiter.Decision{Source: limiter.Remote}); d.Source != limiter.Local; runtime.Gosched() {
		_ = store.Take(tb.Context(), request("warm-up"), &d)
	}
	return node, store
}

func TestABatchedDecisionOnAKnownKeyAllocatesNothing(t *testing.T) {
	node, store := batching(t)
	checks := request("warm-up")
	var d limiter.Decision
	_ = store.Take(t.Context(), checks, &d)

	for range 3 { // the first decision after a flush is the one that could
		if err := node.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
		calls := 0
		allocs := testing.AllocsPerRun(1, func() {
			for calls++; calls > 1 && calls < 100; calls++ { // AllocsPerRun does not measure its first call
				_ = store.Take(t.Context(), checks, &d)
			}
		})
		if allocs != 0 || !d.Allowed || d.Source != limiter.Local {
			t.Errorf("%v allocations; the last decision was %+v", allocs, d)
		}
	}
}

func TestAReceiptWaitsUntilItsCostHasBeenOfferedToTheBackend(t *testing.T) {
	const roundTrip = 20 * time.Millisecond
	for name, c := range map[string]struct {
		policy fleet.Policy
		down   bool
		waits  bool
		stored int64
	}{
		"synchronous":  {waits: true, stored: 14},
		"in an outage": {down: true, waits: true},
		"batched":      {policy: fleet.Policy{SyncRate: time.Hour}},
	} {
		synctest.Test(t, func(t *testing.T) {
			backend := &lenientBackend{delay: roundTrip}
			backend.down.Store(c.down)
			node := fleet.NewNode(backend, fleet.Options{})
			defer node.Close(t.Context())

			receipt := &limiter.Receipt{ID: 1}
			began := time.Now()
			for _, who := range []string{"a", "b"} {
				r := limiter.Reservation{Check: request(who)[0], At: began}
				if err := r.SettleOnce(node.Store(c.policy), 8, receipt); err != nil {
					t.Fatal(err)
				}
			}
			stored := make(chan int64, 1)
			receipt.WhenSent(func() { stored <- backend.units.Load() })
			if got := <-stored; got != c.stored || c.waits != (time.Since(began) >= roundTrip) {
				t.Errorf("%s: answered after %v, when the backend had %d units", name, time.Since(began), got)
			}
		})
	}
}

func TestAnUnconfirmedCallIsDroppedOnceItsDedupRecordMayBeGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := &lenientBackend{}
		lost := losses{}
		node := fleet.NewNode(backend, fleet.Options{Uncounted: lost.add})
		defer node.Close(t.Context())
		backend.lose.Store(true)
		var d limiter.Decision
		err := node.Store(fleet.Policy{}).Take(t.Context(), request("a"), &d)
		if err != nil || d.Source != limiter.Fallback {
			t.Fatalf("got %+v, %v", d, err)
		}

		time.Sleep(time.Hour - time.Second)
		if got := node.Stats()["payments"].Unsynced; got != 1 {
			t.Errorf("%d unsynced within the dedup record's life, want 1", got)
		}
		time.Sleep(2 * time.Second)
		sent := backend.confirmed.Load()
		backend.lose.Store(false)
		time.Sleep(time.Minute)
		if backend.confirmed.Load() != sent || len(node.Stats()) != 0 || lost[fleet.LossUnconfirmed] != 1 {
			t.Errorf("sent %d more times; still held: %+v; lost: %v", backend.confirmed.Load()-sent, node.Stats(), lost)
		}
	})
}

// losses add up what a node reports as uncounted.
type losses map[fleet.Loss]int64

func (l losses) add(_ string, reason fleet.Loss, hits int64) { l[reason] += hits }

func TestASynchronousDecisionOnAKnownKeyAllocatesNothingInTheNode(t *testing.T) {
	node := fleet.NewNode(&lenientBackend{}, fleet.Options{})
	defer node.Close(t.Context())
	store, checks := node.Store(fleet.Policy{}), request("a")
	var d limiter.Decision
	allocs := testing.AllocsPerRun(100, func() { _ = store.Take(t.Context(), checks, &d) })
	if allocs != 0 || d.Source != limiter.Remote {
		t.Errorf("%v allocations; the last decision was %+v", allocs, d)
	}
}

func TestUnconfirmedCallsAreBoundedAndLoseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := &lenientBackend{}
		node := fleet.NewNode(backend, fleet.Options{})
		defer node.Close(t.Context())
		backend.lose.Store(true)
		synctest.Wait()
		const requests, mostCalls = 5000, 256
		for range requests {
			_ = node.Store(fleet.Policy{}).Take(t.Context(), request("a"), new(limiter.Decision))
		}
		if got := node.Stats()["payments"].Unsynced; got != requests {
			t.Errorf("%d are unsynced", got)
		}
		backend.lose.Store(false)
		time.Sleep(time.Second)
		calls, units := backend.confirmed.Load(), backend.units.Load()
		if calls != mostCalls+1 || units != requests-mostCalls {
			t.Errorf("%d calls were confirmed, with %d units in deltas", calls, units)
		}
	})
}

func TestIdleNamespacesSendNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := &lenientBackend{}
		node := fleet.NewNode(backend, fleet.Options{})
		defer node.Close(t.Context())
		store, checks := node.Store(fleet.Policy{SyncRate: 100 * time.Millisecond, MaxOvershoot: 0.05}), request("a")
		var d limiter.Decision
		for i := range 200 {
			checks[0].Key.Namespace = strconv.Itoa(i)
			_ = store.Take(t.Context(), checks, &d)
		}
		time.Sleep(3 * time.Second)
		before := backend.heartbeats.Load()
		time.Sleep(time.Minute)
		if sent := backend.heartbeats.Load() - before; sent != 0 || before == 0 {
			t.Errorf("%d heartbeats after the requests, and %d while idle", before, sent)
		}
		for range 3 {
			_ = store.Take(t.Context(), checks, &d)
			time.Sleep(200 * time.Millisecond)
		}
		if d.Source != limiter.Local {
			t.Errorf("a namespace that is used again has no credit: %+v", d)
		}
	})
}

func TestCloseFlushesForAsLongAsTheBackendAnswers(t *testing.T) {
	const keys = 5000
	for _, back := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			backend, lost := &lenientBackend{delay: 500 * time.Millisecond}, losses{}
			node := fleet.NewNode(backend, fleet.Options{Uncounted: lost.add})
			backend.down.Store(true)
			fill(t, node.Store(fleet.Policy{}), keys)
			backend.down.Store(!back)

			start := time.Now()
			err := node.Close(t.Context())
			took, counted := time.Since(start), backend.units.Load()
			if (err == nil) != back || (counted == keys) != back || counted+lost[fleet.LossAtClose] != keys ||
				(took > 5*time.Second) != back {
				t.Errorf("backend back %v: after %v it counts %d, and %v are lost; %v", back, took, counted, lost, err)
			}
		})
	}
}

var stores = map[string]func(testing.TB) limiter.Store{
	"local": func(testing.TB) limiter.Store { return memory.New(memory.Options{}) },
	"batched": func(tb testing.TB) limiter.Store {
		_, store := batching(tb)
		return store
	},
}

func fill(tb testing.TB, store limiter.Store, keys int) {
	var d limiter.Decision
	for i := range keys {
		if err := store.Take(tb.Context(), request(strconv.Itoa(i)), &d); err != nil {
			tb.Fatal(err)
		}
	}
}
