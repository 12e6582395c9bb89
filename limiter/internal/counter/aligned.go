package counter

import "rate-limiting-go/limiter"

// bounds returns the window that t falls in, by the counter's calendar.
func (c *Counter) bounds(t int64) (start, end int64) { return c.Calendar().Bounds(c.Window, t) }

// end returns when the current window ends.
func (c *Counter) end() int64 {
	if end := c.read().End; end != 0 {
		return end
	}
	_, end := Calendar{}.Bounds(c.Window, c.At)
	return end
}

// moveTo sets the bounds of the current window.
func (c *Counter) moveTo(start, end int64) {
	c.At = start
	if c.extra == nil {
		return
	}
	c.extra.End = end
	if utcStart, utcEnd := (Calendar{}).Bounds(c.Window, start); start == utcStart && end == utcEnd {
		c.extra.End = 0
	}
}

// roll moves on to the window that now falls in.
func (c *Counter) roll(now int64) {
	ended := c.end()
	if now < ended {
		return
	}
	start, end := c.bounds(now)
	half := c.millis() / 2
	if start < ended { // the calendar has changed, and a very short period would be a fresh quota
		start = ended
		if end-start < half {
			_, end = c.bounds(end)
		}
	}
	c.closePeriod()
	count, grant := c.Count, c.read().Grant
	if start-ended >= half { // a whole window has passed unused
		count = 0
		grant = 0
	}
	c.Count = 0
	c.Previous = count
	if c.extra != nil {
		c.extra.Grant = 0
		c.extra.PreviousGrant = grant
	}
	c.moveTo(start, end)
}

// Windows relative to the current one.
const (
	older = iota - 2
	previous
	current
	next
)

// windowOf returns which window t falls in.
func (c *Counter) windowOf(t int64) int {
	longest := c.millis()
	if c.Algorithm == limiter.Calendar {
		longest += longest / 20 // a day of 25 hours, a month of 31 days or a leap year
	}
	switch {
	case t < c.At-longest:
		return older
	case t < c.At:
		return previous
	case t < c.end():
		return current
	}
	return next
}

func (c *Counter) chargeWindow(at, n int64) {
	switch {
	case at >= c.At:
		c.Count = min(max(c.Count+n, 0), maxCount)
		if c.read().Covered > c.Count {
			c.extra.Covered = c.Count
		}
	case c.windowOf(at) == previous:
		c.Previous = min(max(c.Previous+n, 0), maxCount)
		c.amendPrevious()
	}
}

// DueAt returns the time to date a late cost of n units with, for a request that was made at the given time.
// A cost must limit the client, so it moves to the present once its window has gone. Only a Calendar period,
// which is billed, keeps its own.
func (c *Counter) DueAt(at, n, now int64) int64 {
	oldest := current
	if c.Algorithm == limiter.Calendar {
		oldest = previous
	}
	if n > 0 && c.aligned() && c.windowOf(at) < oldest {
		return max(now, c.At)
	}
	return at
}

// fading returns what a sliding window takes over from the one before. That leaves out a grant, which
// the client does not pay back.
func (c *Counter) fading() int64 { return max(c.Previous-c.read().PreviousGrant, 0) }

// weightedPrevious returns the previous window's share of a sliding count. It leaves out the unit
// that is fading: if that kept its place, a limit of 1 a second would refuse every other request of a
// client that sends one each 1.1 s. So a full window has room again as soon as it ends.
func (c *Counter) weightedPrevious(now int64) int64 {
	if c.Previous == 0 {
		return 0
	}
	whole, rest := mulDiv(c.fading(), c.At+c.millis()-max(now, c.At), 0, c.millis())
	return max(whole+min(rest, 1)-1, 0)
}

// slidesTo returns when a sliding count has fallen to target.
func (c *Counter) slidesTo(target int64) int64 {
	end, fading := c.end(), c.fading()
	allowed := target - c.Count
	if allowed < 0 { // the current window must become the previous one, and fade in turn
		grant := c.read().Grant
		end += c.millis()
		fading = c.Count - grant
		allowed = max(target-grant, 0)
	}
	early, _ := mulDiv(allowed+1, c.millis(), 0, max(fading, 1))
	return end - min(early, c.millis())
}
