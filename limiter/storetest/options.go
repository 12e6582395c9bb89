package storetest

import (
	"slices"
	"time"

	"rate-limiting-go/limiter"
)

// ofAnySize are the algorithms whose windows may have any size.
var ofAnySize = []limiter.Algorithm{
	limiter.Sliding, limiter.Fixed, limiter.SlidingLog, limiter.TokenBucket, limiter.LeakyBucket,
}

func bans(s *subject) {
	for _, a := range ofAnySize {
		check := s.check(a.String(), windows(a, 1, time.Minute, 0)...)
		check.Ban = time.Hour
		check.Penalty = true
		for i, step := range []struct {
			at, ban time.Duration
			started bool
		}{
			{at: 0},
			{at: 10 * sec, ban: time.Hour, started: true},
			{at: 20 * sec, ban: time.Hour - 10*sec},
			{at: time.Hour + 9*sec, ban: sec},
			{at: time.Hour + 10*sec},
			{at: time.Hour + 11*sec, ban: time.Hour, started: true},
		} {
			s.clock.Set(step.at)
			d := s.take(check)
			w := d.Windows[0]
			if d.Allowed != (step.ban == 0) || d.RetryAfter != step.ban || w.Ban != step.ban ||
				w.BanStarted != step.started ||
				w.Remaining != 0 {
				s.Fatalf("%v, step %d: got %+v", a, i, d)
			}
		}
		if d := s.peek(check); d.Allowed || d.Windows[0].Ban != time.Hour {
			s.Fatalf("%v: a peek got %+v", a, d)
		}
	}
}

func aBanIsItsOwnChecks(s *subject) {
	banning, other := s.check("a", windows(limiter.Fixed, 2, time.Hour, 0)...), s.check("b",
		windows(limiter.Fixed, 1, time.Minute, 0)...)
	banning.Ban = time.Minute
	s.take(other, banning)
	if d := s.take(other, banning); d.Allowed || d.Windows[1].Ban != 0 {
		s.Fatalf("another check's refusal gave %+v", d)
	}
	s.take(banning)
	// The window is full for longer than the ban lasts, so a client that came back then would be banned again.
	d := s.take(other, banning)
	if !d.Windows[1].BanStarted || d.Windows[1].Ban != time.Minute || d.RetryAfter != time.Hour {
		s.Fatalf("got %+v", d)
	}
}

func dryRuns(s *subject) {
	dry, enforced := s.check("a", windows(limiter.LeakyBucket, 1, time.Minute, 1)...), s.check("b",
		windows(limiter.Fixed, 3, time.Minute, 0)...)
	dry.DryRun = true
	for i, want := range []struct {
		allowed, charged bool
		used             [2]int64
	}{
		{true, true, [2]int64{1, 1}},
		{true, true, [2]int64{2, 2}},
		{true, false, [2]int64{2, 3}},
		{false, false, [2]int64{2, 3}},
	} {
		d := s.take(dry, enforced)
		if d.Allowed != want.allowed || d.Charged(0) != want.charged || d.Charged(1) != want.allowed ||
			[2]int64{d.Windows[0].Used, d.Windows[1].Used} != want.used || (d.Windows[0].Wait > 0) == want.charged ||
			d.Delay != 0 || (d.RetryAfter > 0) == want.allowed || d.Tightest().Check != 1 {
			s.Fatalf("request %d: got %+v", i, d)
		}
	}
	if d := s.peek(dry); !d.Allowed || d.Windows[0].Wait == 0 {
		s.Fatalf("a peek got %+v", d)
	}
}

func thresholds(s *subject) {
	for a := limiter.Sliding; a <= limiter.TokenBucket; a++ {
		check := s.check(a.String(), limiter.Window{Algorithm: limiter.Fixed, Size: sec, Limit: 101},
			limiter.Window{Algorithm: a, Size: day, Limit: 100})
		check.NotifyAt = []int{100, 50, 80}
		for _, at := range []time.Duration{0, 3 * day} {
			s.clock.Set(at)
			var reported [][2]int
			for i := range 103 {
				if d := s.take(check); d.Windows[0].Threshold+d.Windows[1].Threshold > 0 {
					reported = append(reported, [2]int{i + 1, d.Windows[1].Threshold})
				}
			}
			if want := [][2]int{{50, 50}, {80, 80}, {100, 100}}; !slices.Equal(reported, want) {
				s.Fatalf("%v at %v: requests and percentages %v, want %v", a, at, reported, want)
			}
		}
	}
}

func thresholdsWithLateCosts(s *subject) {
	check := s.check("a", windows(limiter.Fixed, 100, day, 0)...)
	check.NoReserve = true
	check.NotifyAt = []int{25, 50, 100}
	for i, step := range []struct{ units, reported int }{{10, 0}, {45, 50}, {-30, 0}, {30, 0}, {500, 100}, {1, 0}} {
		s.adjust(check, s.clock.Now(), int64(step.units))
		if d := s.take(check); d.Windows[0].Threshold != step.reported {
			s.Fatalf("step %d: got %+v, want threshold %d", i, d, step.reported)
		}
	}
}

func aRefusedRequestReachesNoThreshold(s *subject) {
	quota, burst := s.check("a", windows(limiter.Fixed, 4, day, 0)...), s.check("b",
		windows(limiter.Fixed, 1, sec, 0)...)
	quota.NotifyAt = []int{50}
	for i, step := range []struct {
		at       time.Duration
		reported int
	}{{0, 0}, {0, 0}, {sec, 50}} {
		s.clock.Set(step.at)
		if d := s.take(quota, burst); d.Windows[0].Threshold != step.reported {
			s.Fatalf("request %d: got %+v, want threshold %d", i, d, step.reported)
		}
	}
}

func clockIsSetBack(s *subject) {
	for _, a := range ofAnySize {
		check := s.check(a.String(), windows(a, 1, sec, 0)...)
		s.clock.Set(time.Hour)
		s.take(check)
		s.clock.Set(50 * time.Minute)
		d := s.take(check)
		if d.Allowed || d.RetryAfter > sec {
			s.Fatalf("%v: got %+v, want a refusal for up to a second", a, d)
		}
		s.clock.Add(d.RetryAfter)
		d = s.take(check)
		if !d.Allowed { // Redis's window starts over when Redis is first asked
			s.clock.Add(min(d.RetryAfter, sec))
			s.expect([]limiter.Check{check}, true, 0)
		}
	}
}
