// Package counter holds the algorithms that stores are built from. They are pure functions of state,
// time and cost, in integers below 2^53 so that the Lua that runs inside Redis reaches the same
// results. Times are Unix milliseconds.
package counter

import "rate-limiting-go/limiter"

// A State is what every counter stores.
type State struct {
	// At is the start of the current window, or the time up to which a bucket has drained.
	At int64

	// Count is what the current window has been charged, or the whole units that a bucket has yet
	// to drain. A bucket stores what is used and not what is left, so that editing it keeps the count.
	Count int64

	// Previous is what the window before was charged. A bucket has no such window, and keeps a
	// fraction of a unit here, in parts of which a unit has as many as Size has milliseconds.
	Previous int64
}

// Details are what only some counters store.
type Details struct {
	End           int64 // of the current window, if it does not follow UTC; otherwise 0
	Grant         int64 // added to the limit of the current window
	PreviousGrant int64 // and of the one before
	Kept, Covered int64 // of a Calendar period; see [Allowance]

	LastThreshold    int64 // the highest percentage that a request has reported
	ThresholdExpires int64 // when it is forgotten, with the two below
	ThresholdBase    int64 // what percentages are of: the highest allowance of the key's members
	ThresholdOwner   int64 // the member that has it; see [MemberOf]

	BannedUntil int64
}

// A Counter is the state of one window for one key.
//
// Call Advance before anything else that takes the same now.
type Counter struct {
	limiter.Window
	State
	extra *extra // nil for most counters, which keeps them at 64 bytes
}

type extra struct {
	Details
	overage   int64
	banLength int64 // 0 if it is not known
	calendar  Calendar
	log       admissionLog
	ledger    *Ledger // nil unless the counter keeps its closed periods
}

var noExtra extra

// read returns the counter's extra, for reading only.
func (c *Counter) read() *extra {
	if c.extra == nil {
		return &noExtra
	}
	return c.extra
}

// write returns the counter's extra, which it adds if need be.
func (c *Counter) write() *extra {
	if c.extra == nil {
		c.extra = &extra{}
	}
	return c.extra
}

// maxCount keeps a count exact in Lua, whatever is charged past the limit.
const maxCount = 1 << 52

func (c *Counter) millis() int64 { return c.Size.Milliseconds() }

// aligned reports whether c counts in consecutive windows that are aligned to the clock.
func (c *Counter) aligned() bool { return c.Algorithm.CanGrant() }

// Details returns what the counter stores beside its State.
func (c *Counter) Details() Details { return c.read().Details }

// Advance lets time pass until now.
//
// If the clock has stepped back by up to one Size, the counter stands still until the clock has
// caught up. After a longer step it keeps its counts and goes on from the new time.
func (c *Counter) Advance(now int64) {
	switch {
	case c.At-now > c.millis():
		c.rewind(now)
	case now <= c.At:
	case c.aligned():
		c.roll(now)
	case c.Algorithm == limiter.SlidingLog:
		c.expireLog(now)
	default:
		c.drain(now)
	}
}

func (c *Counter) rewind(now int64) {
	c.At = now
	if c.aligned() {
		c.moveTo(c.bounds(now))
	}
	if c.extra != nil {
		c.extra.ThresholdExpires = min(c.extra.ThresholdExpires, c.oneWindowFrom(now))
		c.extra.log.notAfter(now)
	}
}

// oneWindowFrom returns when something that starts now and lasts for one window ends.
func (c *Counter) oneWindowFrom(now int64) int64 {
	if c.aligned() {
		return c.end()
	}
	return now + c.millis()
}

// Charge adds n units that were used at the given time, even beyond the limit, or refunds them if n
// is negative. A time later than the counter's own counts as the present.
func (c *Counter) Charge(at, n int64) {
	switch {
	case n == 0:
	case c.aligned():
		c.chargeWindow(at, n)
	case c.Algorithm == limiter.SlidingLog:
		c.appendLog(at, n)
	default:
		c.chargeBucket(at, n)
	}
}

// Used returns how much of the capacity is taken, in whole units.
func (c *Counter) Used(now int64) int64 {
	switch c.Algorithm {
	case limiter.Sliding:
		return c.Count + c.weightedPrevious(now)
	case limiter.TokenBucket, limiter.LeakyBucket:
		return c.Count + min(c.Previous, 1)
	default:
		return c.Count
	}
}

func (c *Counter) fits(now, cost int64) bool { return c.Used(now)+c.roomFor(cost) <= c.capacity() }

// roomFor returns the capacity that a request needs. One that costs nothing yet needs some room. In
// a leaky bucket any request takes one place in the queue, and its cost is how long it holds up
// those behind it.
func (c *Counter) roomFor(cost int64) int64 {
	if c.Algorithm == limiter.LeakyBucket {
		return 1
	}
	return max(cost, 1)
}

// everFits reports whether waiting makes room for a cost that does not fit now.
func (c *Counter) everFits(cost int64) bool {
	allowance := c.Allowance()
	if c.Algorithm != limiter.Sliding { // which alone makes room before its window, and its grant, ends
		allowance = allowance.next(c.Count)
	}
	return c.roomFor(cost) <= c.withOverage(allowance.Total())
}

// fitsAt returns the earliest time at which a cost that does not fit now would, if it everFits.
func (c *Counter) fitsAt(cost int64) int64 {
	target := c.capacity() - c.roomFor(cost)
	switch c.Algorithm {
	case limiter.Sliding:
		return c.slidesTo(target)
	case limiter.SlidingLog:
		return c.logFallsTo(target)
	case limiter.TokenBucket, limiter.LeakyBucket:
		return c.drainsTo(target)
	default:
		return c.end()
	}
}

// ResetsAt returns the time that [limiter.Status.Reset] counts down to.
func (c *Counter) ResetsAt() int64 {
	switch c.Algorithm {
	case limiter.SlidingLog:
		return c.logFallsTo(max(c.Count-1, 0))
	case limiter.TokenBucket, limiter.LeakyBucket:
		return c.drainsTo(0)
	default:
		return c.end()
	}
}

// Restore replaces what the counter stores with what Redis reported at now, in answer to a request
// of the given cost.
func (c *Counter) Restore(s State, d Details, now, cost int64) {
	if c.extra == nil && d.End != 0 { // an end that follows UTC is not worth an extra
		if _, end := (Calendar{}).Bounds(c.Window, s.At); end == d.End {
			d.End = 0
		}
	}
	if d != c.read().Details {
		c.write().Details = d
	}
	if c.Algorithm == limiter.SlidingLog {
		c.restoreLog(s, now, c.roomFor(cost))
		return
	}
	c.State = s
}
