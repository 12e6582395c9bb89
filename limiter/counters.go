package limiter

import (
	"slices"
	"time"
)

// Counters are all the counters of one key.
type Counters []Counter

// Find returns the counter that w counts in, or nil.
func (cs Counters) Find(w Window) *Counter {
	for i := range cs {
		if cs[i].SameCounter(w) {
			return &cs[i]
		}
	}
	return nil
}

// Open readies a counter for each window: it adds those that are missing, adopts the windows'
// limits and advances to now. It reports whether any was missing.
func (cs *Counters) Open(windows []Window, now int64) (added bool) {
	for i, w := range windows {
		c := cs.Find(w)
		if c == nil {
			*cs = append(slices.Grow(*cs, len(windows)-i), Counter{})
			c, added = &(*cs)[len(*cs)-1], true
		}
		c.Window = w
		c.Advance(now)
	}
	return added
}

// Fits reports whether every window of an opened check has room for it.
func (cs Counters) Fits(check *Check, now int64) bool {
	for _, w := range check.Windows {
		if !cs.Find(w).Fits(now, check.Units()) {
			return false
		}
	}
	return true
}

// Conclude charges an opened check as the verdict on its request demands, and reports whether it
// charged anything.
func (cs Counters) Conclude(check *Check, now int64, allowed bool) (charged bool) {
	if !allowed && (!check.Penalizes() || cs.Fits(check, now)) {
		return false
	}
	for _, w := range check.Windows {
		cs.Find(w).Charge(now, check.Units())
	}
	return true
}

// Load returns the share of its capacity that the fullest counter has used: 0 when there is nothing
// left to remember, and 1 or more at a limit.
func (cs Counters) Load(now int64) float64 {
	var load float64
	for i := range cs {
		c := &cs[i]
		c.Advance(now)
		load = max(load, float64(c.Used(now))/float64(c.Capacity()))
	}
	return load
}

// Begin starts a new decision in d's memory.
func (d *Decision) Begin(allowed bool, source Source, now int64) {
	*d = Decision{Allowed: allowed, Source: source, Now: time.UnixMilli(now), Windows: d.Windows[:0]}
}

// Describe adds the status of a window of checks[check], from its counter as the request left it.
func (d *Decision) Describe(check int, c *Counter, now, cost int64) {
	until := func(t int64) time.Duration { return time.Duration(max(t-now, 0)) * time.Millisecond }
	s := Status{Window: c.Window, Check: check, Cost: cost, Used: c.Used(now), Reset: until(c.resetsAt())}
	s.Remaining = max(c.Capacity()-s.Used, 0)
	switch {
	case !d.Allowed && !c.Fits(now, cost):
		s.Wait = max(until(c.fitsAt(cost)), time.Millisecond)
		s.Reset, d.RetryAfter = max(s.Reset, s.Wait), max(d.RetryAfter, s.Wait)
	case d.Allowed && c.Algorithm == LeakyBucket:
		d.Delay = max(d.Delay, until(c.drainsTo(cost)))
	}
	d.Windows = append(d.Windows, s)
}

// Describe adds the status of each window of an opened check, the request's i-th, to d.
func (cs Counters) Describe(d *Decision, i int, check *Check, now int64) {
	for _, w := range check.Windows {
		d.Describe(i, cs.Find(w), now, check.Units())
	}
}
