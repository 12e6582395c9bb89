package storetest

import (
	"errors"
	"math"
	"time"

	"rate-limiting-go/limiter"
)

// adjustable returns a window of 10 a day for each algorithm that can be adjusted.
func adjustable() (all []limiter.Window) {
	for a := limiter.Sliding; a <= limiter.LeakyBucket; a++ {
		if a.CanAdjust() {
			all = append(all, limiter.Window{Algorithm: a, Size: day, Limit: 10})
		}
	}
	return all
}

func peekIsFree(s *subject) {
	for a := limiter.Sliding; a <= limiter.LeakyBucket; a++ {
		w := limiter.Window{Algorithm: a, Size: day, Limit: 2}
		if a == limiter.LeakyBucket {
			w.Burst = 1
		}
		check := s.check(a.String(), w)
		check.Ban = time.Minute
		check.NotifyAt = []int{50}
		for used := range int64(3) {
			for range 2 {
				d := s.peek(check)
				if got := d.Windows[0]; d.Allowed != (used < 2) || (d.RetryAfter > 0) == d.Allowed ||
					got.Used != used || got.Remaining != 2-used || got.Ban != 0 || got.Threshold != 0 {
					s.Fatalf("%v, with %d used: got %+v", a, used, d)
				}
			}
			s.take(check)
		}
	}
}

func adjustmentsAreCharged(s *subject) {
	for _, w := range adjustable() {
		check := s.check(w.Algorithm.String(), w)
		check.Cost = 4
		at := s.take(check).Now
		s.adjust(check, at, -3)
		s.expect([]limiter.Check{check}, true, 5)
		s.adjust(check, at, 9)
		s.expectUsed(check, 14)
		s.expect([]limiter.Check{check}, false, 0)
		s.adjust(check, at, -100)
		s.expectUsed(check, 0)
		s.expect([]limiter.Check{check}, true, 6)
	}
}

func adjustmentsAfterATurn(s *subject) {
	for _, w := range adjustable() {
		for _, units := range []int64{-4, 5} {
			check := s.check(w.Algorithm.String()+time.Duration(units).String(), w)
			check.Cost = 4
			s.clock.Set(day - sec)
			at := s.take(check).Now
			s.clock.Set(day)
			s.take(check)
			s.adjust(check, at, units)
			switch w.Algorithm {
			case limiter.Sliding: // all of the previous window but the unit that is fading
				s.expectUsed(check, 4+max(4+units-1, 0))
			case limiter.Fixed:
				s.expectUsed(check, 4+max(units, 0))
			case limiter.TokenBucket:
				s.expectUsed(check, 8+units)
			default:
				s.expectUsed(check, 4)
			}

			s.clock.Set(4 * day)
			s.take(check)
			s.adjust(check, at, -4)
			s.expectUsed(check, 4)
		}
	}
}

func absurdAdjustments(s *subject) {
	for _, w := range adjustable() {
		check := s.check(w.Algorithm.String(), w)
		s.clock.Set(0)
		at := s.take(check).Now
		for range 3 {
			s.adjust(check, at, math.MaxInt64)
		}
		longest := day
		if w.Algorithm == limiter.Sliding {
			longest = 2 * day
		}
		d := s.take(check)
		if d.Allowed || d.RetryAfter > longest {
			s.Fatalf("got %+v, want a refusal for up to %v", d, longest)
		}
		s.clock.Add(d.RetryAfter)
		d = s.take(check)
		if !d.Allowed {
			s.Fatalf("still refused: %+v", d)
		}
		s.adjust(check, d.Now, math.MinInt64)
		if d := s.peek(check); d.Windows[0].Used < 0 || d.Windows[0].Remaining > 10 {
			s.Fatalf("after the refund: %+v", d)
		}
	}
}

func noReserve(s *subject) {
	for _, w := range adjustable() {
		check := s.check(w.Algorithm.String(), w)
		check.NoReserve = true
		check.Cost = 50
		checks := []limiter.Check{check}
		s.expect(checks, true, 10)
		s.adjust(check, s.clock.Now(), 9)
		s.expect(checks, true, 1)
		s.expect(checks, true, 1)
		s.adjust(check, s.clock.Now(), 1)
		s.expect(checks, false, 0)
	}
}

func invalidChecks(s *subject) {
	good := limiter.Window{Size: sec, Limit: 1}
	for name, check := range map[string]limiter.Check{
		"no size":          s.check("a", limiter.Window{Limit: 1}),
		"limit":            s.check("a", limiter.Window{Size: sec, Limit: -1}),
		"no windows":       s.check("a"),
		"overage":          {Windows: []limiter.Window{good}, Overage: -2},
		"bucket's overage": {Windows: windows(limiter.TokenBucket, 1, sec, 0), Overage: 1},
		"partial log":      {Windows: windows(limiter.SlidingLog, 1, sec, 0), Partial: true},
		"no algorithm":     s.check("a", limiter.Window{Algorithm: 99, Size: sec, Limit: 1}),
		"twice":            s.check("a", good, good),
		"billing day":      {Windows: []limiter.Window{good}, BillingDay: 32},
		"percentage":       {Windows: []limiter.Window{good}, NotifyAt: []int{0}},
		"ban":              {Windows: []limiter.Window{good}, Ban: -sec},
	} {
		checks, d := []limiter.Check{check}, new(limiter.Decision)
		for _, err := range []error{
			s.store.Take(s.Context(), checks, d),
			s.store.Peek(s.Context(), checks, d),
			s.store.Adjust(check, Epoch, 1),
		} {
			if !errors.Is(err, limiter.ErrInvalid) {
				s.Errorf("%s: got %v", name, err)
			}
		}
	}
	twice := []limiter.Check{s.check("a", good), s.check("b", good), s.check("a", windows(limiter.Fixed, 1, day, 0)...)}
	if err := s.store.Take(s.Context(), twice, new(limiter.Decision)); !errors.Is(err, limiter.ErrInvalid) {
		s.Errorf("two checks with one key: got %v", err)
	}
	for _, a := range []limiter.Algorithm{limiter.SlidingLog, limiter.LeakyBucket} {
		err := s.store.Adjust(s.check("a", windows(a, 1, sec, 0)...), Epoch, 1)
		if !errors.Is(err, limiter.ErrInvalid) {
			s.Errorf("adjusting a %v: got %v", a, err)
		}
	}
}
