package limiter

import "time"

// aligned reports whether w counts in consecutive windows that are aligned to the clock.
func (w Window) aligned() bool {
	return w.Algorithm == Sliding || w.Algorithm == Fixed || w.Algorithm == Calendar
}

// bounds returns the window that t falls in.
func (w Window) bounds(t int64) (start, end int64) {
	if w.Algorithm != Calendar {
		start = t - t%w.millis()
		return start, start + w.millis()
	}
	year, month, _ := time.UnixMilli(t).UTC().Date()
	months := 1
	if w.Size == Year {
		month, months = time.January, 12
	}
	first := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
	return first.UnixMilli(), first.AddDate(0, months, 0).UnixMilli()
}

func (c *Counter) end() int64 {
	_, end := c.bounds(c.At)
	return end
}

// roll moves on to the window that now falls in.
func (c *Counter) roll(now int64) {
	end := c.end()
	if now < end {
		return
	}
	next := State{}
	if next.At, _ = c.bounds(now); next.At == end {
		next.Carry = c.Count
	}
	c.State = next
}

func (c *Counter) chargeWindow(at, n int64) {
	if at >= c.At {
		c.Count += n
	} else if _, end := c.bounds(at); end == c.At {
		c.Carry += n
	}
}

// weightedCarry returns the previous window's share of a sliding count. It leaves out the unit
// that is fading: if that kept its place, a limit of 1 a second would refuse every other request of a
// client that sends one each 1.1 s. So a full window has room again as soon as it ends.
func (c *Counter) weightedCarry(now int64) int64 {
	whole, rest := mulDiv(c.Carry, c.end()-max(now, c.At), 0, c.millis())
	return max(whole+min(rest, 1)-1, 0)
}

// slidesTo returns when a sliding count has fallen to target.
func (c *Counter) slidesTo(target int64) int64 {
	end, fading, allowed := c.end(), c.Carry, target-c.Count
	if allowed < 0 { // the current window must become the previous one, and fade in turn
		end, fading, allowed = end+c.millis(), c.Count, target
	}
	early, _ := mulDiv(allowed+1, c.millis(), 0, max(fading, 1))
	return end - early
}
