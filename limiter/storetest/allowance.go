package storetest

import (
	"slices"
	"time"

	"rate-limiting-go/limiter"
)

// drain takes until a refusal, and returns how many requests passed.
func (s *subject) drain(check limiter.Check) (admitted int) {
	s.Helper()
	for admitted < 1000 && s.take(check).Allowed {
		admitted++
	}
	return admitted
}

func (s *subject) expectAdmitted(check limiter.Check, want int) {
	s.Helper()
	if got := s.drain(check); got != want {
		s.Fatalf("%d requests were admitted, want %d", got, want)
	}
}

// spend takes one request of the given cost, which must pass.
func (s *subject) spend(check limiter.Check, cost int64) limiter.Decision {
	s.Helper()
	check.Cost = cost
	d := s.take(check)
	if !d.Allowed {
		s.Fatalf("a cost of %d was refused: %+v", cost, d)
	}
	return d
}

// monthly returns a check of so many a calendar month.
func (s *subject) monthly(who string, limit int64) limiter.Check {
	return s.check(who, limiter.Window{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: limit})
}

// setMonth moves the clock to the start of a month, counted from Epoch's.
func (s *subject) setMonth(n int) { s.clock.Set(Epoch.AddDate(0, n, 0).Sub(Epoch)) }

func overage(s *subject) {
	for _, a := range []limiter.Algorithm{limiter.Sliding, limiter.Fixed, limiter.Calendar} {
		check := s.check(a.String(),
			limiter.Window{Algorithm: limiter.Fixed, Size: time.Hour, Limit: 20},
			limiter.Window{Algorithm: a, Size: day, Limit: 3})
		check.Overage = 2
		for i, want := range []struct{ remaining, overage int64 }{{2, 0}, {1, 0}, {0, 0}, {0, 1}, {0, 2}} {
			w := s.spend(check, 1).Windows[1]
			if w.Limit != 3 || w.Remaining != want.remaining || w.Overage != want.overage {
				s.Fatalf("%v, request %d: got %+v", a, i, w)
			}
		}
		s.expectAdmitted(check, 0)
		check.Overage = limiter.AnyOverage
		s.expectAdmitted(check, 15) // the shorter window has none
		if w := s.peek(check).Windows[1]; w.Used != 20 || w.Overage != 17 || w.Wait != 0 {
			s.Fatalf("%v: got %+v", a, w)
		}
	}
}

func limitOfZero(s *subject) {
	for a := limiter.Sliding; a <= limiter.LeakyBucket; a++ {
		check := s.check(a.String(), limiter.Window{Algorithm: a, Size: day, Limit: 5, Burst: 5})
		s.spend(check, 1)
		check.Windows[0].Limit = 0
		if d := s.take(check); d.Allowed || d.RetryAfter != limiter.Never || d.Windows[0].Reset > day {
			s.Fatalf("%v: got %+v", a, d)
		}
		check.Windows[0].Limit = 5
		s.spend(check, 1)
	}
	metered := s.monthly("metered", 0)
	metered.Overage = 3
	s.expectAdmitted(metered, 3)
}

func aCostThatNeverFits(s *subject) {
	for a := limiter.Sliding; a < limiter.LeakyBucket; a++ {
		check := s.check(a.String(), limiter.Window{Algorithm: a, Size: day, Limit: 10})
		s.spend(check, 1)
		check.Cost = 11
		if d := s.take(check); d.Allowed || d.RetryAfter != limiter.Never || d.Windows[0].Reset > day {
			s.Fatalf("%v: got %+v", a, d)
		}
		check.Cost = 10
		if d := s.take(check); d.Allowed || d.RetryAfter > day {
			s.Fatalf("%v, with a cost of the whole limit: got %+v", a, d)
		}
	}
}

func partialCosts(s *subject) {
	for _, w := range adjustable() {
		check := s.check(w.Algorithm.String(), w, limiter.Window{Algorithm: limiter.Fixed, Size: time.Hour, Limit: 50})
		check.Partial = true
		s.spend(check, 7)
		check.Cost = 500
		d := s.take(check)
		r, charged := d.Reservation([]limiter.Check{check}, 0)
		if !charged || r.Check.Cost != 3 || d.Windows[0].Used != 10 || d.Windows[1].Used != 10 {
			s.Fatalf("%v: got %+v", w.Algorithm, d)
		}
		if d := s.take(check); d.Allowed || d.RetryAfter > day {
			s.Fatalf("%v, with nothing left: got %+v", w.Algorithm, d)
		}
		s.must(r.Settle(s.store, 1))
		s.expectUsed(check, 8)
	}
}

func freeRequests(s *subject) {
	for a := limiter.Sliding; a <= limiter.LeakyBucket; a++ {
		check := s.check(a.String(), limiter.Window{Algorithm: a, Size: day, Limit: 1})
		check.Ban = time.Hour
		free := check
		free.Free = true
		s.spend(check, 1)
		if d := s.take(free); !d.Allowed || d.Windows[0].Used != 1 {
			s.Fatalf("%v: got %+v", a, d)
		}
		s.take(check)
		if d := s.take(free); d.Allowed || d.RetryAfter != time.Hour {
			s.Fatalf("%v, during a ban: got %+v", a, d)
		}
	}
}

func weeks(s *subject) {
	tokyo := time.FixedZone("Asia/Tokyo", 9*60*60)
	for zone, monday := range map[*time.Location]time.Duration{nil: 2 * day, tokyo: 2*day - 9*time.Hour} {
		check := s.check(zone.String(), limiter.Window{Algorithm: limiter.Calendar, Size: limiter.Week, Limit: 1})
		check.Zone = zone
		check.BillingDay = 17
		for _, step := range []struct{ at, reset time.Duration }{
			{at: 0, reset: monday}, // Epoch is a Saturday
			{at: monday, reset: limiter.Week},
			{at: monday + 2*limiter.Week - sec, reset: sec},
		} {
			s.clock.Set(step.at)
			if d := s.spend(check, 1); d.Windows[0].Reset != step.reset {
				s.Fatalf("in %v at %v: got %+v", zone, step.at, d)
			}
		}
	}
}

func lateCosts(s *subject) {
	for _, a := range []limiter.Algorithm{limiter.Sliding, limiter.Fixed, limiter.Calendar} {
		for _, late := range []int64{1, 2} {
			check := s.check(a.String()+time.Duration(late).String(),
				limiter.Window{Algorithm: a, Size: day, Limit: 10})
			check.NoReserve = true
			s.clock.Set(0)
			at := s.take(check).Now
			s.clock.Set(time.Duration(late)*day + 23*time.Hour)
			s.adjust(check, at, 100)
			if a == limiter.Calendar && late == 1 {
				s.expectUsed(check, 0)
			} else {
				s.expectUsed(check, 100)
			}
		}
	}
}

// viaTicket returns the reservation of a decision as another process would get it.
func (s *subject) viaTicket(d limiter.Decision, check limiter.Check) (r limiter.Reservation) {
	s.Helper()
	made, _ := d.Reservation([]limiter.Check{check}, 0)
	ticket, err := made.MarshalBinary()
	s.must(err)
	s.must(r.UnmarshalBinary(ticket))
	return r
}

func settlingEndsNoBan(s *subject) {
	check := s.check("a", windows(limiter.Fixed, 10, time.Minute, 0)...)
	check.Cost = 10
	before := s.viaTicket(s.take(check), check) // from before the limit had a ban
	check.Ban = time.Hour
	s.take(check)
	s.must(before.Settle(s.store, 0))

	check.Ban = time.Second
	s.clock.Add(time.Minute)
	for range 3 {
		if d := s.take(check); d.Allowed || d.Windows[0].Ban != 59*time.Minute {
			s.Fatalf("got %+v", d)
		}
	}
}

func theLastReplyStartsABan(s *subject) {
	check := s.check("a", windows(limiter.Fixed, 3, time.Minute, 0)...)
	check.NoReserve = true
	check.Ban = time.Hour
	for i := range 3 {
		if d := s.peek(check); d.Windows[0].Ban != 0 {
			s.Fatalf("after %d replies: got %+v", i, d)
		}
		r := s.viaTicket(s.take(check), check)
		s.must(r.Settle(s.store, 1))
	}
	s.clock.Add(10 * time.Minute)
	if d := s.take(check); d.Allowed || d.Windows[0].Ban != 50*time.Minute {
		s.Fatalf("got %+v", d)
	}
}

// expectThresholds takes so many requests, and compares the counts at which they report a threshold.
func (s *subject) expectThresholds(check limiter.Check, requests int, want ...int64) {
	s.Helper()
	var got []int64
	for range requests {
		if w := s.take(check).Windows[0]; w.Threshold > 0 {
			got = append(got, w.Used)
		}
	}
	if !slices.Equal(got, want) {
		s.Fatalf("thresholds came at %v, want %v", got, want)
	}
}

func (s *subject) notifying(member string, limit int64) limiter.Check {
	check := s.monthly("a", limit)
	check.NotifyAt = []int{50, 80, 100}
	check.Member = member
	return check
}

func thresholdsAfterAChangeOfLimit(s *subject) {
	s.expectThresholds(s.notifying("", 10), 12, 5, 8, 10)
	s.expectThresholds(s.notifying("", 15), 7, 12, 15) // 10 is still above 50%
	s.expectThresholds(s.notifying("", 100), 40, 50)
	s.expectThresholds(s.notifying("", 80), 30, 64, 80)
}

func thresholdsOfMembers(s *subject) {
	planned, unplanned := s.notifying("ann", 100), s.notifying("bob", 10)
	s.expectThresholds(planned, 20)
	s.expectThresholds(unplanned, 2)
	s.expectThresholds(planned, 30, 50)
	s.expectThresholds(unplanned, 2)
	s.expectThresholds(planned, 60, 80, 100)
}
