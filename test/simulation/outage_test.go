package simulation

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
)

var modes = map[string]time.Duration{"synchronous": 0, "batched": 200 * time.Millisecond}

// Every fifth message is lost, late or repeated, and there is an outage too. The client reaches its
// limit on the way, so there are requests that Redis admitted and a node refused, and the reverse.
func TestRedisEndsUpWithExactlyWhatWasAdmitted(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for mode, syncRate := range modes {
		for seed := range uint64(6) {
			s := settings{
				seed:   seed,
				policy: batched(syncRate, fleet.Fallback(seed%3)),
				window: limiter.Window{Algorithm: []limiter.Algorithm{limiter.Fixed, limiter.Sliding}[seed/3], Size: time.Hour, Limit: 240},
				loss:   0.2,
			}
			simulate(t, b, fmt.Sprint(mode, "/", seed), s, 3, func(w *world) {
				w.warmUp()
				for _, down := range []bool{false, true, false, false} {
					w.setOutage(down)
					w.load(1500, time.Second)
				}
				total := count(w.results(), admitted)
				if got := w.inRedis("client"); got != total || total < 200 {
					w.Errorf("%d admitted, and Redis counts %d", total, got)
				}
				for i, n := range w.nodes {
					if stats := n.Stats()[w.Name()]; stats.Unsynced != 0 {
						w.Errorf("node %d: %+v", i, stats)
					}
				}
			})
		}
	}
}

func TestAnOutageGoesOnFromTheLastKnownCount(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for mode, syncRate := range modes {
		for a := limiter.Sliding; a <= limiter.LeakyBucket; a++ {
			s := settings{policy: batched(syncRate, fleet.FallbackLocal), window: limiter.Window{Algorithm: a, Size: limiter.Year, Limit: 20}}
			if a == limiter.LeakyBucket {
				s.window.Burst = 19
			}
			simulate(t, b, fmt.Sprint(mode, "/", a), s, 1, func(w *world) {
				w.warmUp()
				burst := func(n int) int64 {
					for range n {
						w.send()
						time.Sleep(10 * time.Millisecond)
					}
					return count(w.results(), admitted)
				}
				before := burst(8)
				w.setOutage(true)
				during := burst(30)
				time.Sleep(time.Minute)
				if stats := w.nodes[0].Stats()[w.Name()]; stats.Unsynced != 12 || stats.SyncAge < time.Minute {
					w.Errorf("in the outage: %+v", stats)
				}
				w.setOutage(false)
				if got := w.inRedis("client"); before != 8 || during != 12 || got != 20 {
					w.Errorf("admitted %d before and %d during the outage, and Redis counts %d", before, during, got)
				}
			})
		}
	}
}

func TestALongOutageLocksNobodyOutAfterwards(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for _, a := range []limiter.Algorithm{limiter.Sliding, limiter.Fixed, limiter.SlidingLog, limiter.TokenBucket} {
		s := settings{window: limiter.Window{Algorithm: a, Size: 10 * time.Second, Limit: 20}}
		simulate(t, b, a.String(), s, 1, func(w *world) {
			for _, down := range []bool{true, false} {
				w.setOutage(down)
				w.pace(0.4, 2*time.Minute)
			}
			if answers := w.results(); count(answers, admitted) != int64(len(answers)) {
				w.Errorf("admitted %d of %d", count(answers, admitted), len(answers))
			}
		})
	}
}

func TestAFullKeyTableLosesNoCounts(t *testing.T) {
	t.Parallel()
	s := settings{window: limiter.Window{Algorithm: limiter.Fixed, Size: time.Hour, Limit: 2}, maxKeys: 2}
	simulate(t, newBackend(t), "one node", s, 1, func(w *world) {
		expect := func(who string, allowed bool, source limiter.Source) {
			w.Helper()
			if d, err := w.ask(w.nodes[0], who); err != nil || d.Allowed != allowed || d.Source != source {
				w.Errorf("%s: got %+v, %v", who, d, err)
			}
		}
		// Keys with unsynced counts stay, so the rest share one counter.
		w.setOutage(true)
		for i, allowed := range []bool{true, true, true, true, false} {
			expect(strconv.Itoa(i), allowed, limiter.Fallback)
		}
		w.setOutage(false)
		if a, b := w.inRedis("0"), w.inRedis("1"); a != 1 || b != 1 {
			w.Errorf("Redis counts %d and %d, want 1 each", a, b)
		}

		// Keys at their limit stay too, so a new key is checked in Redis uncached.
		expect("0", true, limiter.Remote)
		expect("1", true, limiter.Remote)
		for _, allowed := range []bool{true, true, false} {
			expect("new", allowed, limiter.Remote)
		}
		w.setOutage(true)
		expect("0", false, limiter.Fallback)
	})
}
