package counter

import (
	"hash/fnv"

	"rate-limiting-go/limiter"
)

// MemberOf returns the number that stands for a check's Member in a counter.
func MemberOf(check *limiter.Check) uint32 {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(check.Member)) // it cannot fail
	return hash.Sum32()
}

// nextThreshold works out what a request does to the thresholds of an opened check, if it takes the count
// from before to after. It returns the counter's details then, and the percentage to report, or 0.
func (c *Counter) nextThreshold(check *limiter.Check, now, before, after int64) (d Details, percent int) {
	d = c.Details()
	if d.ThresholdExpires <= now {
		d.LastThreshold = 0
		d.ThresholdBase = 0
		d.ThresholdExpires = c.oneWindowFrom(now)
	}

	allowance := c.Allowance()
	allowance.Covered = 0
	member := int64(MemberOf(check))
	if allowance.Total() > d.ThresholdBase || member == d.ThresholdOwner {
		d.rebase(allowance.Total(), before)
		d.ThresholdOwner = member
	}
	if d.ThresholdBase == 0 {
		return d, 0
	}

	reached := after * 100 / d.ThresholdBase
	for _, candidate := range check.NotifyAt {
		if int64(candidate) > d.LastThreshold && int64(candidate) <= reached {
			percent = max(percent, candidate)
		}
	}
	if percent > 0 {
		if d.LastThreshold == 0 {
			d.ThresholdExpires = c.oneWindowFrom(now)
		}
		d.LastThreshold = int64(percent)
	}
	return d, percent
}

// rebase changes what percentages are of. A rise arms again those that the count is then below.
func (d *Details) rebase(base, used int64) {
	if base > d.ThresholdBase {
		d.LastThreshold = min(d.LastThreshold, used*100/base)
	}
	d.ThresholdBase = base
}

// MovesThreshold reports whether a request of the given cost to an opened check would report a percentage,
// or change what the percentages are of.
func (s Set) MovesThreshold(check *limiter.Check, now, cost int64) bool {
	if len(check.NotifyAt) == 0 {
		return false
	}
	c := s.find(check.Windows[check.Longest()])
	used := c.Used(now)
	next, _ := c.nextThreshold(check, now, used, used+cost)
	return next != c.Details()
}

// TakeThreshold returns the percentage that a request to an opened check with NotifyAt reports, or 0, and notes
// that it has been reported. The request has been charged the given cost.
func (s Set) TakeThreshold(check *limiter.Check, now, cost int64) int {
	c := s.find(check.Windows[check.Longest()])
	used := c.Used(now)
	next, percent := c.nextThreshold(check, now, used-cost, used)
	c.write().Details = next
	return percent
}
