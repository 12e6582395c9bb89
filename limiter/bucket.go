package limiter

// Token and leaky buckets are one mechanism: a level that each request raises by its cost and that
// drains by Limit per Size. They differ in what the level means to a request. A token bucket lets
// it through at once, and a leaky bucket makes it wait until the level before it has drained.

// drain lowers the level by what has flowed out until now. It is exact: no rounding accumulates.
func (c *Counter) drain(now int64) {
	whole, fraction := mulDiv(now-c.At, c.Limit, 0, c.millis())
	c.At, c.Count, c.Carry = now, c.Count-whole, c.Carry-fraction
	if c.Carry < 0 {
		c.Count, c.Carry = c.Count-1, c.Carry+c.millis()
	}
	if c.Count < 0 {
		c.Count, c.Carry = 0, 0
	}
}

// drainsTo returns when the level has fallen to target.
func (c *Counter) drainsTo(target int64) int64 {
	if c.Count < target {
		return c.At
	}
	wait, rest := mulDiv(c.Count-target, c.millis(), c.Carry, c.Limit)
	return c.At + min(wait+min(rest, 1), longestWait)
}

// longestWait, a century in milliseconds, keeps absurd waits within a time.Duration.
const longestWait = 100 * 365 * 24 * 60 * 60 * 1000
