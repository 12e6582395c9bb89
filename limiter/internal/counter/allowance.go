package counter

import "rate-limiting-go/limiter"

// An Allowance is what one window serves before overage. Its parts are spent in the order of the fields.
//
// A request moves only the window's count. What each part has paid is worked out from that count, so it
// does not matter in which order nodes report their requests, refunds and late costs.
type Allowance struct {
	Limit int64

	// Covered is what a Calendar period served within a limit that has since been lowered. It stands in for
	// the limit if it is more, so that a downgrade neither eats kept grants nor turns past use into overage.
	Covered int64

	Grant int64 // ends with the window
	Kept  int64 // what is left of it is carried over to the next Calendar period
}

func (a Allowance) quota() int64 { return max(a.Limit, a.Covered) }

// Total returns how many units the allowance pays for.
func (a Allowance) Total() int64 { return a.quota() + a.Grant + a.Kept }

func (a Allowance) grantSpent(used int64) int64 { return min(max(used-a.quota(), 0), a.Grant) }
func (a Allowance) keptSpent(used int64) int64  { return min(max(used-a.quota()-a.Grant, 0), a.Kept) }
func (a Allowance) overage(used int64) int64    { return max(used-a.Total(), 0) }

// next returns the allowance of the window that follows one with the given count.
func (a Allowance) next(used int64) Allowance {
	return Allowance{Limit: a.Limit, Kept: a.Kept - a.keptSpent(used)}
}

// Allowance returns the allowance of the current window. That of a log or a bucket is its capacity.
func (c *Counter) Allowance() Allowance {
	x := c.read()
	return Allowance{Limit: c.Capacity(), Covered: x.Covered, Grant: x.Grant, Kept: x.Kept}
}

// capacity returns the most that c admits at one instant.
func (c *Counter) capacity() int64 {
	if c.extra == nil {
		return c.Capacity()
	}
	return c.withOverage(c.Allowance().Total())
}

func (c *Counter) withOverage(units int64) int64 {
	if c.Overage() == limiter.AnyOverage {
		return 2 * maxCount
	}
	return units + c.Overage()
}

// OverageOf returns the overage that a check allows in its i-th window.
func OverageOf(check *limiter.Check, i int) int64 {
	if check.Overage == 0 || i != check.Longest() {
		return 0
	}
	return check.Overage
}

// Overage returns how much c serves past its allowance, or [limiter.AnyOverage].
func (c *Counter) Overage() int64 { return c.read().overage }

// SetOverage sets how much c serves past its allowance.
func (c *Counter) SetOverage(overage int64) {
	if overage != c.Overage() {
		c.write().overage = overage
	}
}

// SetLimit changes the limit of the current window, and of those after it.
func (c *Counter) SetLimit(limit int64) {
	served := min(c.Count, c.Limit)
	if c.Algorithm == limiter.Calendar && served > max(limit, c.read().Covered) {
		c.write().Covered = served
	}
	c.Limit = limit
}
