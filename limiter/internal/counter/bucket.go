package counter

import "rate-limiting-go/limiter"

// Token and leaky buckets are one mechanism: a level that each request raises by its cost and that
// drains by Limit per Size. They differ in what the level means to a request. A token bucket lets
// it through at once, and a leaky bucket makes it wait until the level before it has drained.
//
// The level is Count whole units and the fraction in Previous.

// drain lowers the level by what has flowed out until now. It is exact: no rounding accumulates.
func (c *Counter) drain(now int64) {
	whole, fraction := mulDiv(now-c.At, c.Limit, 0, c.millis())
	c.State = State{At: now, Count: c.Count - whole, Previous: c.Previous - fraction}
	if c.Previous < 0 {
		c.Count--
		c.Previous += c.millis()
	}
	if c.Count < 0 {
		c.Count = 0
		c.Previous = 0
	}
}

// tooLateToRefund reports whether n is a refund of something that a bucket was charged a whole Size ago.
func (c *Counter) tooLateToRefund(at, n int64) bool { return n < 0 && at+c.millis() <= c.At }

func (c *Counter) chargeBucket(at, n int64) {
	if c.tooLateToRefund(at, n) {
		return
	}
	most := int64(maxCount)
	if c.Algorithm == limiter.TokenBucket { // so that it has a token again within one Size
		most = max(c.Count, c.Capacity()+c.Limit-1)
	}
	c.Count += n
	switch {
	case c.Count < 0:
		c.Count = 0
		c.Previous = 0
	case c.Count > most:
		c.Count = most
		c.Previous = 0
	}
}

// drainsTo returns when the level has fallen to target.
func (c *Counter) drainsTo(target int64) int64 {
	if c.Count < target || c.Limit == 0 {
		return c.At
	}
	wait, rest := mulDiv(c.Count-target, c.millis(), c.Previous, c.Limit)
	return c.At + min(wait+min(rest, 1), longestWait)
}

// longestWait, a century in milliseconds, keeps absurd waits within a time.Duration.
const longestWait = 100 * 365 * 24 * 60 * 60 * 1000
