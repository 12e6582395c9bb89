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
		for seed := range uint64(8) {
			s := settings{
				seed:   seed,
				policy: batched(syncRate, fleet.Fallback(seed%4)),
				window: limiter.Window{
					Algorithm: []limiter.Algorithm{limiter.Fixed, limiter.Sliding}[seed/4],
					Size:      time.Hour,
					Limit:     240,
				},
				loss: 0.2,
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
			s := settings{
				policy: batched(syncRate, fleet.FallbackLocal),
				window: limiter.Window{Algorithm: a, Size: limiter.Year, Limit: 20},
			}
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

func TestSharingNodesTogetherAdmitWhatWasLeft(t *testing.T) {
	t.Parallel()
	b := newBackend(t)
	for mode, syncRate := range modes {
		for _, a := range []limiter.Algorithm{limiter.Sliding, limiter.Fixed, limiter.SlidingLog, limiter.TokenBucket} {
			s := settings{
				policy: batched(syncRate, fleet.FallbackShare),
				window: limiter.Window{Algorithm: a, Size: limiter.Day, Limit: 103},
			}
			simulate(t, b, fmt.Sprint(mode, "/", a), s, 3, func(w *world) {
				w.warmUp()
				time.Sleep(time.Second)
				for _, n := range w.nodes {
					_, _ = w.ask(n, "client")
				}
				w.setOutage(true)
				time.Sleep(time.Second)
				for range 400 {
					w.send()
				}
				// The nodes last saw 102, 101 and 100 left.
				total := count(w.results(), admitted)
				w.setOutage(false)
				if got := w.inRedis("client"); total != 3*34 || got != 3+total {
					w.Errorf("%d admitted in the outage, and Redis counts %d", total, got)
				}
			})
			b.flush() // or the next run would count these nodes too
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

func TestAFullKeyTableLosesNoCountUnreported(t *testing.T) {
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
		var counted int64
		for i := range 5 {
			counted += w.inRedis(strconv.Itoa(i))
		}
		if counted != 2 || w.uncounted != 2 {
			w.Errorf("of 4 admissions Redis counts %d, and %d are reported as uncounted", counted, w.uncounted)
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
