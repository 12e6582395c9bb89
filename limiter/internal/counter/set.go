package counter

import (
	"slices"
	"unsafe"

	"rate-limiting-go/limiter"
)

// A Set is all the counters of one key.
type Set []Counter

// Index returns the position of the counter that w counts in, or -1.
func (s Set) Index(w limiter.Window) int {
	for i := range s {
		if s[i].Size == w.Size && s[i].SameCounter(w) {
			return i
		}
	}
	return -1
}

// find returns the counter of a window of an opened check.
func (s Set) find(w limiter.Window) *Counter { return &s[s.Index(w)] }

// Open readies a counter for each window of a check: it adds those that are missing, applies the check's
// settings and advances to now. It reports whether any was missing or had other settings.
func (s *Set) Open(check *limiter.Check, now int64) (changed bool) {
	for i, w := range check.Windows {
		at := s.Index(w)
		if at < 0 {
			at = s.add(check, i)
			changed = true
		}
		c := &(*s)[at]
		if c.extra == nil && c.Window == w && check.Overage == 0 && w.Algorithm != limiter.Calendar {
			c.Advance(now) // a plain counter, with nothing to apply
			continue
		}
		changed = changed || c.Window != w || c.Overage() != OverageOf(check, i)
		c.apply(check, i, now)
	}
	return changed
}

// OpenUnchanged is Open for a check whose settings may be out of date. Only new counters get them, and
// it reports whether there were any.
func (s *Set) OpenUnchanged(check *limiter.Check, now int64) (added bool) {
	for i, w := range check.Windows {
		if at := s.Index(w); at >= 0 {
			(*s)[at].Advance(now)
			continue
		}
		at := s.add(check, i)
		(*s)[at].apply(check, i, now)
		added = true
	}
	return added
}

// add adds a counter for the i-th window of a check, and returns its position.
func (s *Set) add(check *limiter.Check, i int) int {
	*s = slices.Grow(*s, len(check.Windows)-i)
	*s = append(*s, Counter{Window: check.Windows[i]})
	return len(*s) - 1
}

// apply gives c the settings of a check's i-th window, and advances it to now.
func (c *Counter) apply(check *limiter.Check, i int, now int64) {
	w := check.Windows[i]
	c.Algorithm = w.Algorithm
	c.Burst = w.Burst
	c.SetCalendar(CalendarOf(check, w))
	c.SetOverage(OverageOf(check, i))
	if !c.aligned() { // a window that has ended closes with the limit that it had, but a bucket drains by the new
		c.Limit = w.Limit
	}
	c.boundBan(now)
	c.Advance(now)
	if c.Limit != w.Limit {
		c.SetLimit(w.Limit)
	}
}

// Charge charges n units to each window of an opened check.
func (s Set) Charge(check *limiter.Check, at, n int64) {
	for _, w := range check.Windows {
		s.find(w).Charge(at, n)
	}
}

// Adjust is Charge for a late cost or a refund. See [Counter.DueAt].
func (s Set) Adjust(check *limiter.Check, at, n, now int64) {
	for _, w := range check.Windows {
		c := s.find(w)
		c.Charge(c.DueAt(at, n, now), n)
	}
}

// fullest returns the counter of an opened check that has least room.
func (s Set) fullest(check *limiter.Check, now int64) (fullest *Counter) {
	for _, w := range check.Windows {
		c := s.find(w)
		if fullest == nil || c.room(now) < fullest.room(now) {
			fullest = c
		}
	}
	return fullest
}

// room returns how many more units an opened check has room for.
func (s Set) room(check *limiter.Check, now int64) int64 { return s.fullest(check, now).room(now) }

func (c *Counter) room(now int64) int64 { return c.capacity() - c.Used(now) }

// faintLoad is the Load of a key whose only worth is in its closed periods.
const faintLoad = 1e-15

// Load returns the share of its allowance that the fullest counter has used: 0 when there is nothing
// left to remember, and 1 at a limit or during a ban.
func (s Set) Load(now int64) float64 {
	var load float64
	for i := range s {
		c := &s[i]
		c.Advance(now)
		if c.read().BannedUntil > now {
			return 1
		}
		load = max(load, float64(c.Used(now))/float64(max(c.Allowance().Total(), 1)))
		if load == 0 && c.remembers() {
			load = faintLoad
		}
	}
	return min(load, 1)
}

// Longest returns the counter of the longest window, or nil if there is none.
func (s Set) Longest() (longest *Counter) {
	for i := range s {
		if longest == nil || s[i].Size > longest.Size {
			longest = &s[i]
		}
	}
	return longest
}

// Clone returns a copy of s that shares nothing with it.
func (s Set) Clone() Set {
	clone := slices.Clone(s)
	for i := range clone {
		if clone[i].extra == nil {
			continue
		}
		x := *clone[i].extra
		x.log.ring = slices.Clone(x.log.ring)
		if x.ledger != nil {
			x.ledger = &Ledger{Name: x.ledger.Name, Closed: slices.Clone(x.ledger.Closed)}
		}
		clone[i].extra = &x
	}
	return clone
}

// Bytes returns how much memory the counters take.
func (s Set) Bytes() int {
	bytes := cap(s) * int(unsafe.Sizeof(Counter{}))
	for i := range s {
		if x := s[i].extra; x != nil {
			bytes += int(unsafe.Sizeof(*x)) + cap(x.log.ring)*int(unsafe.Sizeof(admission{})) + x.ledger.bytes()
		}
	}
	return bytes
}
