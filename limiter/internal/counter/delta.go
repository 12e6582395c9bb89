package counter

import "rate-limiting-go/limiter"

// A Delta is what one counter has been charged in this process and Redis has yet to hear of. For
// aligned windows it keeps the last two apart, so that a late flush lands in the right ones.
type Delta struct{ Latest, Earlier Charge }

// A Charge is a number of units, negative for a refund, and when they were used.
type Charge struct{ At, Units int64 }

// Add records that n units of c were used at the given time.
func (d *Delta) Add(c *Counter, at, n int64) {
	if n == 0 || c.IgnoresRefund(at, n) {
		return
	}
	switch later := d.windowsUntil(c, at); {
	case later == 0:
		d.Latest.add(at, n)
	case later == -1:
		d.Earlier.add(at, n)
	case later == 1:
		*d = Delta{Latest: Charge{At: at, Units: n}, Earlier: d.Latest}
	case later > 1:
		*d = Delta{Latest: Charge{At: at, Units: n}}
	}
}

// IgnoresRefund reports whether n units are a refund that comes too late for a log or a bucket.
func (c *Counter) IgnoresRefund(at, n int64) bool { return !c.aligned() && c.tooLateToRefund(at, n) }

// windowsUntil returns how many windows later than d's latest charge a time is.
func (d *Delta) windowsUntil(c *Counter, at int64) int {
	if !c.aligned() { // in a log or a bucket, a delta neither expires nor drains while it waits
		return 0
	}
	return c.windowOf(at) - c.windowOf(d.Latest.At)
}

// Split returns how much of d's earlier and latest units come from a charge that has been added to it.
func (d *Delta) Split(c *Counter, added Charge) (earlier, latest int64) {
	switch d.windowsUntil(c, added.At) {
	case 0:
		return 0, added.Units
	case -1:
		return added.Units, 0
	}
	return 0, 0
}

func (c *Charge) add(at, n int64) {
	c.At = max(c.At, at)
	c.Units = min(max(c.Units+n, -maxCount), maxCount)
}

// Merge adds another delta of c.
func (d *Delta) Merge(c *Counter, other Delta) {
	d.Add(c, other.Earlier.At, other.Earlier.Units)
	d.Add(c, other.Latest.At, other.Latest.Units)
}

// Apply charges d to the counter.
func (c *Counter) Apply(d Delta) {
	c.Charge(d.Earlier.At, d.Earlier.Units)
	c.Charge(d.Latest.At, d.Latest.Units)
}

// Matters reports whether d would still change c in Redis. It does not once its windows have ended and
// are no longer read, or once c has drained or expired.
func (d *Delta) Matters(c *Counter) bool {
	if !c.aligned() {
		n := d.Latest.Units
		return n > 0 && c.Used(c.At) > 0 || n < 0 && !c.tooLateToRefund(d.Latest.At, n)
	}
	oldest := previous
	if c.Algorithm == limiter.Fixed {
		oldest = current
	}
	matters := func(charge Charge) bool { return charge.Units != 0 && c.windowOf(charge.At) >= oldest }
	return matters(d.Latest) || matters(d.Earlier)
}

// Trim takes out of d what c, which was charged the same units when they were used, has drained or
// expired since. Without it, the counts of a long outage would land in a bucket all at once and
// lock its client out for as long again.
func (d *Delta) Trim(c *Counter, now int64) {
	if !c.aligned() {
		c.Advance(now)
		d.Latest.Units = min(d.Latest.Units, c.Used(now), c.Capacity())
	}
}
