package storetest

import (
	"sync"
	"sync/atomic"
	"time"

	"rate-limiting-go/limiter"
)

func allOrNothing(s *subject) {
	for a := limiter.Sliding; a <= limiter.LeakyBucket; a++ {
		w := limiter.Window{Algorithm: a, Size: limiter.Month, Limit: 5}
		if a == limiter.LeakyBucket {
			w.Burst = 4
		}
		first, last := s.check("first", w), s.check("last", w)
		tight := s.check("tight"+a.String(), windows(limiter.Fixed, 1, time.Minute, 0)...)
		s.expect([]limiter.Check{first, tight, last}, true, 4, 0, 4)
		s.expect([]limiter.Check{first, tight, last}, false, 4, 0, 4)
		s.expect([]limiter.Check{first, last}, true, 3, 3)
	}
}

func distinctKeys(s *subject) {
	ns := s.Name()
	for _, key := range []limiter.Key{
		{Namespace: ns, Kind: "a", Value: "b:c"},
		{Namespace: ns, Kind: "a:b", Value: "c"},
		{Namespace: ns, Kind: "a", Value: "b%3Ac"},
		{Namespace: ns, Kind: "a", Value: "b c"},
		{Namespace: ns, Kind: "a", Value: "b+c"},
		{Namespace: ns, Kind: "a", Value: "}{\x00\xff\r\n"},
		{Namespace: ns, Kind: "a", Value: "b"},
		{Namespace: ns, Kind: "a", Value: "b", Rule: "r"},
		{Namespace: ns, Kind: "a", Value: "b", Rule: "r:sliding_log:60"},
		{Namespace: ns + ":r", Kind: "a", Value: "b"},
		{Namespace: ns, Kind: "ab"},
		{Namespace: ns},
	} {
		s.expect([]limiter.Check{{Key: key, Windows: windows(limiter.SlidingLog, 1, time.Minute, 0)}}, true, 0)
	}
}

func editedLimit(s *subject) {
	for _, a := range []limiter.Algorithm{limiter.Sliding, limiter.Fixed, limiter.SlidingLog, limiter.TokenBucket} {
		with := func(limit int64, more ...limiter.Window) []limiter.Check {
			return []limiter.Check{s.check("a", append(windows(a, limit, time.Minute, 0), more...)...)}
		}
		s.expect(with(2), true, 1)
		s.expect(with(2), true, 0)
		s.expect(with(10), true, 7)
		s.expect(with(3), false, 0)
		s.expect(with(10, windows(a, 100, time.Hour, 0)...), true, 6, 99)
		s.expect(with(10), true, 5)
	}
}

func clockStepsBack(s *subject) {
	for _, a := range ofAnySize {
		checks := []limiter.Check{s.check(a.String(), windows(a, 1, time.Minute, 0)...)}
		s.clock.Set(61 * sec)
		s.expect(checks, true, 0)
		s.clock.Set(sec)
		s.expect(checks, false, 0)
		s.clock.Set(62 * sec)
		s.expect(checks, false, 0)
	}
}

func concurrent(s *subject) {
	// A limit this small has no credit in batched mode, so it is exact in every store.
	const limit, clients, each = 19, 16, 4
	for _, a := range []limiter.Algorithm{limiter.Sliding, limiter.SlidingLog, limiter.TokenBucket} {
		check := s.check(a.String(), windows(a, limit, time.Hour, 0)...)
		var admitted atomic.Int64
		var wg sync.WaitGroup
		for range clients {
			wg.Go(func() {
				for range each {
					if s.take(check).Allowed {
						admitted.Add(1)
					}
				}
			})
		}
		wg.Wait()
		if admitted.Load() != limit {
			s.Errorf("%v admitted %d of %d, want %d", a, admitted.Load(), clients*each, limit)
		}
	}
}
