package memory_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/keytable"
	"rate-limiting-go/limiter/memory"
	"rate-limiting-go/limiter/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, now func() time.Time) limiter.Store {
		return memory.New(memory.Options{Now: now})
	})
}

func TestAdminConformance(t *testing.T) {
	storetest.RunAdmin(t, func(_ *testing.T, now func() time.Time) (limiter.Store, limiter.Admin) {
		store := memory.New(memory.Options{Now: now, History: true})
		return store, store
	})
}

func checks(who string, windows ...limiter.Window) []limiter.Check {
	return []limiter.Check{{Key: limiter.Key{Kind: "test", Value: who}, Windows: windows}}
}

func take(t *testing.T, s *memory.Store, checks []limiter.Check) limiter.Decision {
	t.Helper()
	var d limiter.Decision
	if err := s.Take(t.Context(), checks, &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestTokenBucketAgreesWithXTimeRate(t *testing.T) {
	refused := 0
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		w := limiter.Window{
			Algorithm: limiter.TokenBucket, Size: time.Duration(1+rng.IntN(120)) * time.Second,
			Limit: 1 + rng.Int64N(200), Burst: 1 + rng.Int64N(30),
		}
		clock := storetest.NewClock()
		ours, request := memory.New(memory.Options{Now: clock.Now}), checks("a", w)
		theirs := rate.NewLimiter(rate.Limit(float64(w.Limit)/w.Size.Seconds()), int(w.Burst))
		for step := range 300 {
			request[0].Cost = 1 + rng.Int64N(min(w.Burst, 4))
			want := theirs.AllowN(clock.Now(), int(request[0].Cost))
			if got := take(t, ours, request).Allowed; got != want {
				t.Fatalf("seed %d, step %d, %+v: allowed %v, x/time/rate says %v", seed, step, w, got, want)
			}
			if !want {
				refused++
			}
			clock.Add(time.Duration(rng.Int64N(3*w.Size.Milliseconds()/w.Limit+1)) * time.Millisecond)
		}
	}
	if refused < 3000 {
		t.Errorf("only %d requests were refused, too few to compare", refused)
	}
}

func TestADecisionOnAKnownKeyAllocatesNothing(t *testing.T) {
	for a := limiter.Sliding; a <= limiter.LeakyBucket; a++ {
		clock := storetest.NewClock()
		s := memory.New(memory.Options{Now: clock.Now})
		request := checks("a", limiter.Window{Algorithm: a, Size: limiter.Month, Limit: 4},
			limiter.Window{Algorithm: a, Size: limiter.Year, Limit: 30})
		var d limiter.Decision
		twoYears := func() {
			for range 200 {
				clock.Add(4 * 24 * time.Hour)
				_ = s.Take(t.Context(), request, &d)
			}
		}
		if allocs := testing.AllocsPerRun(1, twoYears); allocs != 0 {
			t.Errorf("%v: %v allocations in 200 decisions", a, allocs)
		}
	}
}

func TestAFloodOfNewKeysCannotFreeALimitedClient(t *testing.T) {
	keys := keytable.New(200)
	s := memory.New(memory.Options{Keys: keys, Now: storetest.NewClock().Now})
	w := limiter.Window{Algorithm: limiter.Fixed, Size: time.Hour, Limit: 10}
	limited, busy := checks("limited", w), checks("busy", w)
	limited[0].Cost = 10
	busy[0].Cost = 5
	take(t, s, limited)
	take(t, s, busy)

	for i := range 10_000 {
		take(t, s, checks(strconv.Itoa(i), w))
	}
	if stats := keys.Stats(); stats.Keys != 200 || stats.Evictions != 10_000-198 {
		t.Errorf("the table: %+v", stats)
	}
	if take(t, s, checks("limited", w)).Allowed {
		t.Error("the limited client was let through")
	}
	if used := take(t, s, checks("busy", w)).Windows[0].Used; used != 6 {
		t.Errorf("the busy client has used %d, want 6", used)
	}
}

func TestNewKeysShareACounterWhenNothingCanBeEvicted(t *testing.T) {
	keys, clock := keytable.New(2), storetest.NewClock()
	s := memory.New(memory.Options{Keys: keys, Now: clock.Now})
	w := limiter.Window{Algorithm: limiter.Fixed, Size: time.Minute, Limit: 1}
	for i, want := range []bool{true, true, true, false, false} {
		if got := take(t, s, checks(strconv.Itoa(i), w)).Allowed; got != want {
			t.Errorf("client %d: allowed %v", i, got)
		}
	}
	clock.Add(time.Minute)
	if !take(t, s, checks("3", w)).Allowed || !take(t, s, checks("4", w)).Allowed {
		t.Error("expired keys did not make room")
	}
	if stats := keys.Stats(); stats.Overflows != 3 || stats.Evictions != 0 {
		t.Errorf("the table: %+v", stats)
	}
}
