package redisstore_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/limiter/storetest"
)

// A message is one way in which a call can reach Redis.
type message func(*testing.T, fleet.Backend, fleet.Call) fleet.Call

func asked(t *testing.T, l fleet.Backend, call fleet.Call) fleet.Call {
	t.Helper()
	if _, err := l.Take(t.Context(), []*fleet.Call{&call}); err != nil {
		t.Fatal(err)
	}
	return call
}

func confirmed(admitted bool) message {
	return func(t *testing.T, l fleet.Backend, call fleet.Call) fleet.Call {
		t.Helper()
		call.Admitted = admitted
		l.Confirm(t.Context(), []*fleet.Call{&call})
		if !call.Answered {
			t.Fatal("no answer")
		}
		return call
	}
}

func TestACallTakesEffectOnceInAnyOrderAndNumber(t *testing.T) {
	clock := storetest.NewClock()
	clock.Set(time.Second)
	backend := redisstore.New(single(t), redisstore.Options{Now: clock.Now})
	admitted, refused := confirmed(true), confirmed(false)
	superseded := func(t *testing.T, l fleet.Backend, call fleet.Call) fleet.Call {
		call.Seq++
		call.Counters = []fleet.Counter{{Window: call.Counters[0].Window}}
		return refused(t, l, call)
	}

	const delta, cost = 10, 3
	for _, c := range []struct {
		name     string
		messages []message
		want     int64
	}{
		{"resent", []message{asked, asked, asked}, delta + cost},
		{"reply lost, admitted by the node", []message{asked, admitted, admitted}, delta + cost},
		{"reply lost, refused by the node", []message{asked, refused, refused}, delta},
		{"request lost, admitted by the node", []message{admitted, admitted}, delta + cost},
		{"request late, admitted by the node", []message{admitted, asked}, delta + cost},
		{"request late, refused by the node", []message{refused, asked}, delta},
		{"resent after its slot was reused", []message{asked, superseded, asked, refused}, delta + cost},
	} {
		for a := limiter.Sliding; a <= limiter.LeakyBucket; a++ {
			now := clock.Now().UnixMilli()
			call := fleet.Call{
				Key:   limiter.Key{Value: c.name + a.String()},
				Node:  "n",
				Seq:   1,
				Cost:  cost,
				Stamp: now,
				Counters: []fleet.Counter{{
					Window:  limiter.Window{Algorithm: a, Size: limiter.Month, Limit: 100, Burst: 100},
					Checked: true,
					Delta:   counter.Delta{Latest: counter.Charge{At: now, Units: delta}},
				}},
			}
			var last fleet.Call
			for _, send := range c.messages {
				last = send(t, backend, call)
			}
			if got := last.Counters[0].State.Count; got != c.want {
				t.Errorf("%s, %v: Redis counts %d, want %d", c.name, a, got, c.want)
			}
		}
	}
}

func TestDeltasLandInTheirOwnWindowAndInFull(t *testing.T) {
	clock := storetest.NewClock()
	clock.Set(130 * time.Second)
	backend := redisstore.New(single(t), redisstore.Options{Now: clock.Now})
	w := limiter.Window{Algorithm: limiter.Sliding, Size: time.Minute, Limit: 10}
	for stamp, want := range map[time.Duration][2]int64{
		59 * time.Second:  {0, 0},
		119 * time.Second: {0, 50},
		120 * time.Second: {50, 0},
		181 * time.Second: {50, 0}, // from a clock that is ahead
	} {
		line := fleet.Counter{Window: w}
		line.Delta.Latest = counter.Charge{At: storetest.Epoch.Add(stamp).UnixMilli(), Units: 50}
		call := confirmed(false)(t, backend,
			fleet.Call{Key: limiter.Key{Value: stamp.String()}, Seq: 1, Counters: []fleet.Counter{line}})
		if s := call.Counters[0].State; s.Count != want[0] || s.Previous != want[1] {
			t.Errorf("stamped at %v: got %+v, want current and previous %v", stamp, s, want)
		}
	}
}

func TestEveryKeyExpiresAndOldDedupRecordsArePruned(t *testing.T) {
	clock, client := storetest.NewClock(), single(t)
	backend := redisstore.New(client, redisstore.Options{Now: clock.Now})
	redis, ctx := client.Redis(), t.Context()
	call := fleet.Call{Seq: 1, Cost: 1}
	for _, a := range []limiter.Algorithm{limiter.Sliding, limiter.Fixed, limiter.SlidingLog, limiter.TokenBucket} {
		call.Counters = append(call.Counters,
			fleet.Counter{Window: limiter.Window{Algorithm: a, Size: time.Minute, Limit: 100}, Checked: true})
	}
	for _, node := range strings.Split("abcdefghij", "") {
		call.Node = node
		asked(t, backend, call)
		if _, err := backend.Heartbeat(ctx, "ns", node, 2*time.Minute); err != nil {
			t.Fatal(err)
		}
		clock.Add(time.Minute)
	}

	keys := redis.Keys(ctx, "*").Val()
	for _, key := range keys {
		if ttl := redis.TTL(ctx, key).Val(); ttl < 30*time.Second || ttl > 150*time.Second {
			t.Errorf("%s expires in %v", key, ttl)
		}
	}
	records := slices.DeleteFunc(redis.HKeys(ctx, "rl:v1:{:}::").Val(), func(field string) bool {
		return field[0] != '@'
	})
	nodes := redis.HLen(ctx, "rl:v1:nodes:{ns}").Val()
	if len(keys) != 3 || len(records) < 3 || len(records) > 5 || nodes != 2 {
		t.Errorf("keys %q, records %q, %d nodes", keys, records, nodes)
	}
}

func TestHeartbeatsCountLiveNodesAndNoticeALapse(t *testing.T) {
	clock := storetest.NewClock()
	backend := redisstore.New(single(t), redisstore.Options{Now: clock.Now})
	for _, step := range []struct {
		at    time.Duration
		node  string
		nodes int
		age   time.Duration
	}{{0, "a", 1, 0}, {10, "b", 2, 0}, {20, "a", 2, 20}, {40, "a", 1, 40}, {41, "b", 2, 0}} {
		clock.Set(step.at * time.Second)
		m, err := backend.Heartbeat(t.Context(), "ns", step.node, 30*time.Second)
		if err != nil || m.Nodes != step.nodes || m.Now-m.Joined != step.age*time.Second {
			t.Errorf("%+v: got %+v, %v", step, m, err)
		}
	}
}
