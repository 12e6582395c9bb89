package counter

import (
	"cmp"
	"time"

	"rate-limiting-go/limiter"
)

// A Calendar says when Calendar windows turn. The zero value follows UTC from the first of the month.
type Calendar struct {
	Zone       *time.Location
	BillingDay int
}

// CalendarOf returns the calendar that one window of a check goes by.
func CalendarOf(check *limiter.Check, w limiter.Window) (cal Calendar) {
	if w.Algorithm != limiter.Calendar {
		return cal
	}
	if check.Zone != time.UTC {
		cal.Zone = check.Zone
	}
	if check.BillingDay > 1 && w.Size >= limiter.Month {
		cal.BillingDay = check.BillingDay
	}
	return cal
}

// Calendar returns the calendar that c goes by.
func (c *Counter) Calendar() Calendar { return c.read().calendar }

// SetCalendar sets the calendar of the windows after the current one.
func (c *Counter) SetCalendar(cal Calendar) {
	if cal != c.Calendar() {
		c.write().calendar = cal
	}
}

// Bounds returns the window of w that t falls in.
func (cal Calendar) Bounds(w limiter.Window, t int64) (start, end int64) {
	size := w.Size.Milliseconds()
	if w.Algorithm != limiter.Calendar || w.Size == limiter.Day && cal.Zone == nil {
		return t - t%size, t - t%size + size
	}
	zone := cmp.Or(cal.Zone, time.UTC)
	local := time.UnixMilli(t).In(zone)
	year, month, day := local.Date()
	turn := func(periods int) int64 {
		switch w.Size {
		case limiter.Day:
			return startOfDay(year, month, day+periods, zone)
		case limiter.Week:
			sinceMonday := (int(local.Weekday()) + 6) % 7
			return startOfDay(year, month, day-sinceMonday+7*periods, zone)
		case limiter.Month:
			return cal.turnIn(year, month+time.Month(periods), zone)
		}
		return cal.turnIn(year+periods, time.January, zone)
	}
	start = turn(0)
	end = turn(1)
	switch {
	case t < start: // before this month's billing day
		return turn(-1), start
	case t >= end: // in an hour that repeats across midnight
		return end, turn(2)
	}
	return start, end
}

// turnIn returns the start of the billing day of a month.
func (cal Calendar) turnIn(year int, month time.Month, zone *time.Location) int64 {
	day := max(cal.BillingDay, 1)
	if day > 28 {
		day = min(day, time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day())
	}
	return startOfDay(year, month, day, zone)
}

// startOfDay returns the first instant of a date. Where daylight saving skips or repeats midnight,
// time.Date may be an hour out in either direction.
func startOfDay(year int, month time.Month, day int, zone *time.Location) int64 {
	midnight := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if zone == time.UTC {
		return midnight.UnixMilli()
	}
	wall := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix()
	from, until := midnight.ZoneBounds()
	if _, offset := midnight.Zone(); midnight.Unix()+int64(offset) < wall { // skipped
		return until.UnixMilli()
	}
	_, before := from.Add(-time.Second).Zone()
	if !from.IsZero() && wall-int64(before) < from.Unix() { // repeated
		return (wall - int64(before)) * 1000
	}
	return midnight.UnixMilli()
}
