package limiter

// A State is all that Redis stores for a counter. Here and in [Counter], times are Unix
// milliseconds.
type State struct {
	// At is the start of the current window, or the time up to which a bucket has drained.
	At int64

	// Count is what the current window has been charged, or the whole units that a bucket has yet
	// to drain. A bucket stores what is used and not what is left, so that editing it keeps the count.
	Count int64

	// Carry is what the previous window was charged, or a bucket's further fraction of a unit, in
	// parts of which a unit has as many as Size has milliseconds.
	Carry int64
}

// A Counter is the state of one [Window] for one key, and the algorithms that act on it. It is the
// part that stores are built from; to limit requests, use a [Store].
//
// Call Advance before anything else that takes the same now. If the clock steps back, a counter
// stands still until the clock has caught up.
type Counter struct {
	Window
	State
	log *admissionLog // SlidingLog only
}

// Advance lets time pass until now.
func (c *Counter) Advance(now int64) {
	if now <= c.At {
		return
	}
	switch c.Algorithm {
	case SlidingLog:
		c.expireLog(now)
	case TokenBucket, LeakyBucket:
		c.drain(now)
	default:
		c.roll(now)
	}
}

// Charge adds n units that were used at the given time, even beyond the limit. A time later than
// the counter's own counts as the present.
func (c *Counter) Charge(at, n int64) {
	if n == 0 {
		return
	}
	switch c.Algorithm {
	case SlidingLog:
		c.appendLog(at, n)
	case TokenBucket, LeakyBucket:
		c.Count += n
	default:
		c.chargeWindow(at, n)
	}
}

// Used returns how much of the capacity is taken, in whole units.
func (c *Counter) Used(now int64) int64 {
	switch c.Algorithm {
	case Sliding:
		return c.Count + c.weightedCarry(now)
	case TokenBucket, LeakyBucket:
		return c.Count + min(c.Carry, 1)
	default:
		return c.Count
	}
}

// Fits reports whether there is room for cost.
func (c *Counter) Fits(now, cost int64) bool {
	return c.Used(now)+c.roomFor(cost) <= c.Capacity()
}

// roomFor returns the capacity that a request needs. In a leaky bucket any request takes one place
// in the queue, and its cost is how long it holds up those behind it.
func (c *Counter) roomFor(cost int64) int64 {
	if c.Algorithm == LeakyBucket {
		return 1
	}
	return cost
}

// fitsAt returns the earliest time at which a cost that does not fit now would. A cost beyond the
// capacity never will, and is treated as needing all of it.
func (c *Counter) fitsAt(cost int64) int64 {
	target := max(c.Capacity()-c.roomFor(cost), 0)
	switch c.Algorithm {
	case Sliding:
		return c.slidesTo(target)
	case SlidingLog:
		return c.logFallsTo(target)
	case TokenBucket, LeakyBucket:
		return c.drainsTo(target)
	default:
		return c.end()
	}
}

// resetsAt returns the time that [Status.Reset] counts down to.
func (c *Counter) resetsAt() int64 {
	switch c.Algorithm {
	case SlidingLog:
		return c.logFallsTo(max(c.Count-1, 0))
	case TokenBucket, LeakyBucket:
		return c.drainsTo(0)
	default:
		return c.end()
	}
}

// Restore replaces the counter's state with one that Redis reported at now, in answer to a request
// of the given cost.
func (c *Counter) Restore(s State, now, cost int64) {
	if c.Algorithm == SlidingLog {
		c.restoreLog(s, now, cost)
		return
	}
	c.State = s
}

func (w Window) millis() int64 { return w.Size.Milliseconds() }
