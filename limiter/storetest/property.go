package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"rate-limiting-go/limiter"
)

const (
	seeds        = 12
	stepsPerSeed = 40
)

// agreesWithModel plays random timelines against up to three keys, the first of which uses the given
// algorithm. After half of the refusals it waits exactly RetryAfter and repeats the request.
func agreesWithModel(t *testing.T, newStore Factory, algorithm limiter.Algorithm) {
	var admitted, refused int
	for seed := range uint64(seeds) {
		s, rng := newSubject(t, newStore), rand.New(rand.NewPCG(seed, uint64(algorithm)))
		checks := make([]limiter.Check, 1+rng.IntN(3))
		for i := range checks {
			a := algorithm
			if i > 0 {
				a = limiter.Algorithm(rng.IntN(int(limiter.LeakyBucket) + 1))
			}
			checks[i] = s.check(fmt.Sprint(seed, "/", i), randomWindows(rng, a)...)
			checks[i].Penalty = rng.IntN(3) == 0
		}

		histories := make([]history, len(checks))
		for step, retrying := 0, false; step < stepsPerSeed; step++ {
			if !retrying {
				for i := range checks {
					checks[i].Cost = randomCost(rng, checks[i].Windows)
				}
			}
			d := s.take(checks...)
			if err := compare(checks, histories, s.clock.Now(), d); err != nil || retrying && !d.Allowed {
				t.Fatalf("seed %d, step %d, retrying %v: %v\nchecks %+v\ndecision %+v",
					seed, step, retrying, err, checks, d)
			}
			if d.Allowed {
				admitted++
			} else {
				refused++
			}
			retrying = !d.Allowed && rng.IntN(2) == 0
			if retrying {
				s.clock.Add(d.RetryAfter)
			} else if rng.IntN(3) > 0 {
				s.clock.Add(randomPause(rng, checks[rng.IntN(len(checks))].Windows[0].Size))
			}
		}
	}
	if total := admitted + refused; min(admitted, refused) < total/10 {
		t.Errorf("the timelines are lopsided: %d admitted and %d refused", admitted, refused)
	}
}

// compare checks one decision against the model, and brings the histories up to date.
func compare(checks []limiter.Check, histories []history, now time.Time, d limiter.Decision) error {
	allFit := func(at time.Time) bool {
		for i, check := range checks {
			if !histories[i].fits(check, at) {
				return false
			}
		}
		return true
	}
	allowed := allFit(now)
	if d.Allowed != allowed {
		return fmt.Errorf("the model says allowed %v", allowed)
	}

	var delay time.Duration
	statuses := d.Windows
	for i, check := range checks {
		h := &histories[i]
		if allowed {
			delay = max(delay, h.delay(check, now))
		}
		if allowed || check.Penalty && check.Windows[0].Algorithm == limiter.Sliding && !h.fits(check, now) {
			*h = append(*h, charge{now, check.Cost})
		}
		for _, w := range check.Windows {
			used := ceil(h.used(w, now))
			s := statuses[0]
			if s.Window != w || s.Check != i || s.Used != used || s.Remaining != max(capacity(w)-used, 0) {
				return fmt.Errorf("the model says %d used in %+v", used, w)
			}
			statuses = statuses[1:]
		}
	}

	switch retry := now.Add(d.RetryAfter); {
	case d.Delay != delay:
		return fmt.Errorf("the model says a delay of %v", delay)
	case !allowed && (!allFit(retry) || allFit(retry.Add(-ms))):
		return fmt.Errorf("%v is not the shortest wait", d.RetryAfter)
	}
	return nil
}

func randomWindows(rng *rand.Rand, a limiter.Algorithm) []limiter.Window {
	sizes := []time.Duration{sec, 7 * sec, time.Minute, time.Hour, limiter.Month, limiter.Year}
	if a == limiter.Calendar {
		sizes = sizes[4:]
	}
	huge := a != limiter.SlidingLog && rng.IntN(3) == 0
	var chosen []limiter.Window
	for _, i := range rng.Perm(len(sizes))[:1+rng.IntN(2)] {
		w := limiter.Window{Algorithm: a, Size: sizes[i], Limit: 1 + rng.Int64N(60)}
		if huge {
			w.Limit = limiter.MaxLimit - rng.Int64N(limiter.MaxLimit/2)
		}
		if (a == limiter.TokenBucket || a == limiter.LeakyBucket) && rng.IntN(3) > 0 {
			w.Burst = 1 + rng.Int64N(w.Limit)
		}
		chosen = append(chosen, w)
	}
	return chosen
}

func randomCost(rng *rand.Rand, windows []limiter.Window) int64 {
	smallest := slices.MinFunc(windows, func(a, b limiter.Window) int { return int(capacity(a) - capacity(b)) })
	if rng.IntN(4) == 0 {
		return 1
	}
	return 1 + rng.Int64N(max(capacity(smallest)/2, 1))
}

// randomPause is mostly a small part of a window, and now and then more than two.
func randomPause(rng *rand.Rand, size time.Duration) time.Duration {
	longest := size / 10
	if rng.IntN(12) == 0 {
		longest = size * 5 / 2
	}
	return time.Duration(rng.Int64N(longest.Milliseconds())) * ms
}
