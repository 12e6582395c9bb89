package memory

import (
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
)

// A Meter counts in one window and refuses nothing, to measure what a client asks for. It is not safe
// for concurrent use.
type Meter struct{ counter counter.Counter }

// NewMeter returns a meter for a valid window of a check, whose calendar it follows.
func NewMeter(check *limiter.Check, w limiter.Window) Meter {
	m := Meter{counter: counter.Counter{Window: w}}
	m.counter.SetCalendar(counter.CalendarOf(check, w))
	return m
}

// Add counts units at the given time, and returns what is used with them. For a Sliding, Fixed or
// Calendar window it also reports whether they are the first of a new window.
func (m *Meter) Add(now time.Time, units int64) (used int64, first bool) {
	at, start := now.UnixMilli(), m.counter.At
	m.counter.Advance(at)
	m.counter.Charge(at, units)
	return m.counter.Used(at), m.counter.At != start
}
