package counter

import "rate-limiting-go/limiter"

// An admissionLog holds a SlidingLog's live admissions, oldest first, in a ring. The counter's
// Count is their sum, and its At the time up to which old ones have been dropped.
type admissionLog struct {
	ring       []admission
	first, len int
}

type admission struct{ at, units int64 }

func (l *admissionLog) index(i int) *admission { return &l.ring[(l.first+i)%len(l.ring)] }

func (l *admissionLog) push(a admission) {
	if l.len == len(l.ring) {
		grown := make([]admission, max(2*l.len, 2))
		copy(grown[copy(grown, l.ring[l.first:]):], l.ring[:l.first])
		l.ring = grown
		l.first = 0
	}
	l.len++
	*l.index(l.len - 1) = a
}

// notAfter moves the admissions that are dated after now back to now.
func (l *admissionLog) notAfter(now int64) {
	for i := range l.len {
		l.index(i).at = min(l.index(i).at, now)
	}
}

func (c *Counter) dropOldest() {
	log := &c.extra.log
	c.Count -= log.index(0).units
	log.first = (log.first + 1) % len(log.ring)
	log.len--
}

func (c *Counter) expireLog(now int64) {
	c.At = now
	for c.Count > 0 && c.extra.log.index(0).at+c.millis() <= now {
		c.dropOldest()
	}
}

func (c *Counter) appendLog(at, units int64) {
	if at+c.millis() <= c.At {
		return
	}
	log := &c.write().log
	if log.len == limiter.MaxLogLimit { // only the newest admissions, as many as the limit, can refuse anything
		c.dropOldest()
	}
	at = min(at, c.At)
	if log.len > 0 {
		at = max(at, log.index(log.len-1).at)
	}
	log.push(admission{at: at, units: units})
	c.Count += units
}

// logFallsTo returns when enough admissions have expired to leave target.
func (c *Counter) logFallsTo(target int64) int64 {
	at := c.At
	for i, left := 0, c.Count; left > target; i++ {
		a := c.extra.log.index(i)
		at = a.at + c.millis()
		left -= a.units
	}
	return at
}

// restoreLog rebuilds a log from Redis's summary of it: Count units, the oldest from At and, if
// cost does not fit, the last that stands in its way from Previous. Every other unit is given the
// latest time that it can have, so the result answers this request exactly and later ones cautiously.
func (c *Counter) restoreLog(s State, now, cost int64) {
	c.State = State{At: now}
	if c.extra != nil {
		c.extra.log.len = 0
	}
	inTheWay := min(s.Count+cost-c.Limit, s.Count)
	c.Charge(s.At, min(s.Count, 1))
	c.Charge(s.Previous, max(inTheWay-c.Count, 0))
	c.Charge(now, s.Count-c.Count)
}
