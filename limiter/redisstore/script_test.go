package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/limiter/storetest"
)

// randomCall returns a request or a flush that is mostly plain, and now and then makes its key less so.
func randomCall(random *rand.Rand, seq int64, now time.Time) (call fleet.Call, isRequest bool) {
	rarely := func() bool { return random.IntN(40) == 0 }
	call = fleet.Call{Key: limiter.Key{Value: strconv.Itoa(random.IntN(3))}, Node: "n", Slot: random.IntN(2), Seq: seq}
	isRequest = random.IntN(3) > 0
	counted := counter.Charge{At: now.UnixMilli() + 5_000 - random.Int64N(150_000), Units: 1 + random.Int64N(3)}
	for _, w := range []limiter.Window{
		{Algorithm: limiter.Sliding, Size: time.Minute, Limit: 9},
		{Algorithm: limiter.Fixed, Size: 2 * time.Minute, Limit: 25},
	}[random.IntN(2):] {
		c := fleet.Counter{Window: w, Applies: isRequest, Checked: isRequest}
		if !isRequest {
			c.Delta.Latest = counted
		}
		if rarely() {
			c.Limit++
		}
		if isRequest && rarely() {
			c.NotifyAt = "\x32"
		}
		call.Counters = append(call.Counters, c)
	}
	if isRequest {
		call.Cost = counted.Units
		call.Penalty = random.IntN(4) == 0
	} else if random.IntN(2) == 0 {
		id := 0x5eed5eed5eed5eed + random.Uint64N(8)
		for i := range call.Counters {
			call.Shares = append(call.Shares, fleet.Share{ID: id, Counter: i, Latest: 1})
		}
		call.Repeats = rarely()
	}
	if rarely() {
		call.Ban = 10 * time.Second
	}
	if rarely() {
		call.Seq = max(seq-5, 1)
	}
	return call, isRequest
}

func TestThePlainPathAnswersAndStoresWhatTheGeneralOneDoes(t *testing.T) {
	t.Parallel()
	client, clock := single(t), storetest.NewClock()
	plain := redisstore.New(client, redisstore.Options{Prefix: "plain", Now: clock.Now})
	general := redisstore.New(client, redisstore.Options{Prefix: "general", Now: clock.Now})
	general.AvoidPlainPath()

	random := rand.New(rand.NewPCG(1, 1))
	verdicts := map[bool]int{}
	for seq := range int64(2000) {
		clock.Add(time.Duration(random.IntN(6000)-500) * time.Millisecond)
		if random.IntN(200) == 0 {
			clock.Add(time.Duration(random.IntN(20)-10) * time.Minute)
		}
		call, isRequest := randomCall(random, seq+1, clock.Now())
		send := func(b *redisstore.Backend, prefix string) (answer fleet.Call, allowed bool, hash map[string]string) {
			answer = call
			answer.Counters = slices.Clone(call.Counters)
			if isRequest {
				allowed, _ = b.Take(t.Context(), []*fleet.Call{&answer})
			} else {
				b.Confirm(t.Context(), []*fleet.Call{&answer})
			}
			return answer, allowed, client.Redis().HGetAll(t.Context(), prefix+":v1:{:"+call.Key.Value+"}::").Val()
		}
		got, gotAllowed, gotHash := send(plain, "plain")
		want, wantAllowed, wantHash := send(general, "general")
		if !got.Answered || gotAllowed != wantAllowed || !reflect.DeepEqual(got, want) ||
			!maps.Equal(gotHash, wantHash) {
			t.Fatalf("call %d:\n%v %+v\n%x\nwant\n%v %+v\n%x",
				seq, gotAllowed, got, gotHash, wantAllowed, want, wantHash)
		}
		if isRequest {
			verdicts[gotAllowed]++
		}
	}
	if verdicts[true] < 200 || verdicts[false] < 200 {
		t.Errorf("too few of one verdict: %v", verdicts)
	}
}

// scriptRuns returns how often Redis has run a script by its digest.
func (f *fixture) scriptRuns() int { return f.commandCalls("evalsha") }

func (f *fixture) commandCalls(command string) (calls int) {
	stats := f.client.Redis().InfoMap(f.Context(), "commandstats").Item("Commandstats", "cmdstat_"+command)
	_, err := fmt.Sscanf(stats, "calls=%d", &calls)
	f.must(err)
	return calls
}

// flushOf returns a flush of so many units in one window.
func (f *fixture) flushOf(who string, w limiter.Window, units int64) *fleet.Call {
	c := fleet.Counter{Window: w}
	c.Delta.Latest = counter.Charge{At: f.clock.Now().UnixMilli(), Units: units}
	return &fleet.Call{Key: limiter.Key{Value: who}, Node: "n", Seq: 1, Counters: []fleet.Counter{c}}
}

func TestARunHoldsAsManyMessagesAsItHasTimeFor(t *testing.T) {
	t.Parallel()
	f := newFixture(t, single(t))
	f.take(checkOf("loads the script", month))
	for _, c := range []struct {
		algorithm    limiter.Algorithm
		calls        int
		units        int64
		fewest, most int
	}{
		{algorithm: limiter.Sliding, calls: 100, units: 1, fewest: 1, most: 10},
		{algorithm: limiter.SlidingLog, calls: 5, units: limiter.MaxLogLimit, fewest: 5, most: 5},
	} {
		w := limiter.Window{Algorithm: c.algorithm, Size: time.Minute, Limit: limiter.MaxLogLimit}
		var calls []*fleet.Call
		for i := range c.calls {
			calls = append(calls, f.flushOf(fmt.Sprint(c.algorithm, i), w, c.units))
		}
		before := f.scriptRuns()
		f.backend.Confirm(t.Context(), calls)
		if runs := f.scriptRuns() - before; runs < c.fewest || runs > c.most {
			t.Errorf("%+v took %d runs", c, runs)
		}
		for _, call := range calls {
			if got := call.Counters[0].State.Count; got != c.units {
				t.Fatalf("%+v: a key counts %d", c, got)
			}
		}
	}
}

func TestABadKeyFailsOnlyItsOwnRequest(t *testing.T) {
	t.Parallel()
	f := newFixture(t, single(t))
	f.must(f.client.Redis().Set(t.Context(), "rl:v1:{:taken}::", "another program's", 0).Err())
	f.must(f.client.Redis().HSet(t.Context(), "rl:v1:{:damaged}::", "fixed:60", "short").Err())
	causes := map[string]redisconn.Cause{"taken": redisconn.CauseWrongType, "damaged": redisconn.CauseScript}
	w := limiter.Window{Algorithm: limiter.Fixed, Size: time.Minute, Limit: 1000}

	const requests = 50
	var all sync.WaitGroup
	for range requests {
		for _, who := range []string{"before", "taken", "damaged", "after"} {
			all.Go(func() {
				var d limiter.Decision
				err := f.store.Take(t.Context(), []limiter.Check{checkOf(who, w)}, &d)
				var cause redisconn.Cause
				if failure, ok := errors.AsType[*redisconn.Error](err); ok {
					cause = failure.Cause
				}
				if cause != causes[who] || d.Allowed != (cause == "") {
					t.Errorf("%s: %+v, %v", who, d, err)
				}
			})
		}
	}
	all.Wait()
	for _, who := range []string{"before", "after"} {
		if used := f.take(checkOf(who, w)).Windows[0].Used; used != requests+1 {
			t.Errorf("%s has used %d", who, used)
		}
	}
	// So that the node can close.
	f.must(f.client.Redis().Del(t.Context(), "rl:v1:{:taken}::", "rl:v1:{:damaged}::").Err())
}

func TestPruningManyRecordsIsSpreadOverRuns(t *testing.T) {
	t.Parallel()
	f := newFixture(t, single(t))
	const key, records = "rl:v1:{:busy}::", 2500
	w := limiter.Window{Algorithm: limiter.Sliding, Size: time.Hour, Limit: 10 * records}
	calls := make([]*fleet.Call, records)
	for slot := range calls {
		calls[slot] = f.flushOf("busy", w, 1)
		calls[slot].Slot = slot
	}
	f.backend.Confirm(t.Context(), calls)

	f.clock.Add(61 * time.Minute)
	const others = 3 // life, the state, and the record of the requests below
	for _, left := range []int64{1500, 500, 0} {
		f.take(checkOf("busy", w))
		if got := f.client.Redis().HLen(t.Context(), key).Val(); got != left+others {
			t.Errorf("%d fields are left, want %d", got, left+others)
		}
	}
}

// flushCounter counts a node's flushes, and those of them that are plain.
type flushCounter struct {
	fleet.Backend
	all, plain atomic.Int64
}

func (f *flushCounter) Confirm(ctx context.Context, calls []*fleet.Call) {
	for _, c := range calls {
		f.all.Add(1)
		if redisstore.IsPlainFlush(c) {
			f.plain.Add(1)
		}
	}
	f.Backend.Confirm(ctx, calls)
}

func TestTheFlushesOfAPlainLimitArePlainAndKeepANewerLimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, single(t))
	flushes := &flushCounter{Backend: longWarm{f.backend}}
	node := newNode(t, flushes, f.clock.Now)
	batching := node.Store(fleet.Policy{SyncRate: limiter.Year, MaxOvershoot: 0.05, Fallback: fleet.FallbackFail})
	w := limiter.Window{Algorithm: limiter.Sliding, Size: time.Minute, Limit: 1e9}
	check := checkOf("batched", w)

	var d limiter.Decision
	requests := int64(0)
	for ; requests == 0 || d.Source != limiter.Local; requests++ {
		f.must(batching.Take(t.Context(), []limiter.Check{check}, &d))
	}
	w.Limit++
	f.take(checkOf("batched", w))
	f.must(node.Flush(t.Context()))

	if all, plain := flushes.all.Load(), flushes.plain.Load(); all == 0 || plain != all {
		t.Errorf("%d of %d flushes were plain", plain, all)
	}
	if s := f.scan("")[check.Key][0]; s.Used != requests+1 || s.Limit != w.Limit {
		t.Errorf("after %d requests: %+v", requests+1, s)
	}
}
