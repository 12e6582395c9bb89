package storetest

import (
	"time"
	_ "time/tzdata" // so that the suite needs nothing of the machine

	"rate-limiting-go/limiter"
)

func (s *subject) zone(name string) *time.Location {
	zone, err := time.LoadLocation(name)
	if err != nil {
		s.Fatal(err)
	}
	return zone
}

func (s *subject) utc(text string) time.Time {
	t, err := time.Parse("2006-01-02 15:04", text)
	if err != nil {
		s.Fatal(err)
	}
	return t
}

// expectTurn checks that a limit of 1, which is used up, is free again at the given UTC time and no sooner.
func (s *subject) expectTurn(check limiter.Check, turn string) {
	s.Helper()
	at := s.utc(turn)
	if d := s.take(check); d.Allowed || !s.clock.Now().Add(d.RetryAfter).Equal(at) {
		s.Fatalf("at %v: got %+v, want a refusal until %s", s.clock.Now().UTC(), d, turn)
	}
	s.clock.Set(at.Sub(Epoch) - ms)
	s.expect([]limiter.Check{check}, false, 0)
	s.clock.Add(ms)
	s.expect([]limiter.Check{check}, true, 0)
}

func calendars(s *subject) {
	for _, c := range []struct {
		name, zone string
		size       time.Duration
		billingDay int
		times      []string // in UTC: a first request, and then each turn
	}{
		{"UTC", "UTC", day, 17, []string{"2028-02-28 13:00", "2028-02-29 00:00", "2028-03-01 00:00"}},
		{"23 hours", "America/New_York", day, 0, []string{
			"2028-03-11 02:00", "2028-03-11 05:00", "2028-03-12 05:00", "2028-03-13 04:00",
		}},
		{"25 hours", "Europe/Berlin", day, 0, []string{
			"2028-10-28 12:00", "2028-10-28 22:00", "2028-10-29 23:00", "2028-10-30 23:00",
		}},
		{"no midnight", "America/Havana", day, 0, []string{"2028-03-11 12:00", "2028-03-12 05:00", "2028-03-13 04:00"}},
		{"no midnight, east", "Asia/Beirut", day, 0, []string{
			"2028-03-25 12:00", "2028-03-25 22:00", "2028-03-26 21:00",
		}},
		{"two midnights", "America/Havana", day, 0, []string{
			"2028-11-04 12:00", "2028-11-05 04:00", "2028-11-06 05:00",
		}},
		{"short months", "UTC", limiter.Month, 31, []string{
			"2028-01-15 00:00", "2028-01-31 00:00", "2028-02-29 00:00", "2028-03-31 00:00", "2028-04-30 00:00",
		}},
		{"billing day", "Asia/Kolkata", limiter.Month, 17, []string{
			"2028-11-20 00:00", "2028-12-16 18:30", "2029-01-16 18:30",
		}},
		{"year", "Pacific/Auckland", limiter.Year, 17, []string{
			"2028-01-02 00:00", "2028-01-16 11:00", "2029-01-16 11:00",
		}},
	} {
		check := s.check(c.name, windows(limiter.Calendar, 1, c.size, 0)...)
		check.Zone = s.zone(c.zone)
		check.BillingDay = c.billingDay
		s.clock.Set(s.utc(c.times[0]).Sub(Epoch))
		s.expect([]limiter.Check{check}, true, 0)
		for _, turn := range c.times[1:] {
			s.expectTurn(check, turn)
		}
	}
}

func changedCalendars(s *subject) {
	month := limiter.Window{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: 1}
	fixedDay := limiter.Window{Algorithm: limiter.Fixed, Size: day, Limit: 1}
	calendarDay := limiter.Window{Algorithm: limiter.Calendar, Size: day, Limit: 1}
	in := func(w limiter.Window, zone string, billingDay int) limiter.Check {
		return limiter.Check{Windows: []limiter.Window{w}, Zone: s.zone(zone), BillingDay: billingDay}
	}
	for name, c := range map[string]struct {
		before, after limiter.Check
		turns         []string // after a change on 2028-01-10 at 12:00
	}{
		"a later day": {in(month, "UTC", 0), in(month, "UTC", 20), []string{
			"2028-02-01 00:00", "2028-02-20 00:00", "2028-03-20 00:00",
		}},
		"tomorrow": {in(month, "UTC", 0), in(month, "UTC", 11), []string{
			"2028-02-01 00:00", "2028-03-11 00:00", "2028-04-11 00:00",
		}},
		"no more": {in(month, "UTC", 25), in(month, "UTC", 0), []string{
			"2028-01-25 00:00", "2028-03-01 00:00", "2028-04-01 00:00",
		}},
		"to the east": {in(month, "UTC", 0), in(month, "Asia/Tokyo", 0), []string{
			"2028-02-01 00:00", "2028-02-29 15:00",
		}},
		"a fixed day": {in(fixedDay, "UTC", 0), in(calendarDay, "America/New_York", 0), []string{
			"2028-01-11 00:00", "2028-01-12 05:00", "2028-01-13 05:00",
		}},
		"a fixed day again": {in(calendarDay, "Asia/Tokyo", 0), in(fixedDay, "UTC", 0), []string{
			"2028-01-10 15:00", "2028-01-12 00:00", "2028-01-13 00:00",
		}},
	} {
		c.before.Key = s.check(name).Key
		c.after.Key = s.check(name).Key
		s.clock.Set(9*day + 12*time.Hour)
		s.expect([]limiter.Check{c.before}, true, 0)
		for _, turn := range c.turns {
			s.expectTurn(c.after, turn)
		}
	}
}
