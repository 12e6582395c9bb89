package limiter

// A Delta is what one counter has been charged in this process and Redis has yet to hear of. For
// aligned windows it remembers which window each unit belongs to, so a late flush lands in the
// right one: Count in the window that At falls in, and Carry in the one before.
type Delta State

// Add records that n units of w were used at the given time.
func (d *Delta) Add(w Window, at, n int64) {
	if n == 0 {
		return
	}
	if !w.aligned() { // it neither drains nor expires while it waits
		d.At, d.Count = max(d.At, at), d.Count+n
		return
	}
	c := Counter{Window: w, State: State(*d)}
	c.Advance(at)
	c.Charge(at, n)
	*d = Delta(c.State)
}

// Merge adds another delta of the same counter.
func (d *Delta) Merge(w Window, other Delta) {
	d.Add(w, other.At-1, other.Carry)
	d.Add(w, other.At, other.Count)
}

// Apply charges d to the counter.
func (c *Counter) Apply(d Delta) {
	c.Charge(d.At-1, d.Carry)
	c.Charge(d.At, d.Count)
}

// Trim takes out of d what c, which was charged the same units when they were used, has drained or
// expired since. Without it, the counts of a long outage would land in a bucket all at once and
// lock its client out for as long again.
func (d *Delta) Trim(c *Counter, now int64) {
	if !c.aligned() {
		c.Advance(now)
		d.Count = min(d.Count, c.Used(now), c.Capacity())
	}
}
