package counter

import (
	"time"

	"rate-limiting-go/limiter"
)

// A ban belongs to a key. Each of the key's counters holds a copy, so that a key that was never banned
// needs no room for one.

// BannedUntil returns when the key's last ban ends or ended.
func (s Set) BannedUntil() (until int64) {
	for i := range s {
		until = max(until, s[i].read().BannedUntil)
	}
	return until
}

// Banned reports whether a ban is running.
func (s Set) Banned(now int64) bool { return s.BannedUntil() > now }

// Ban bans the key until the given time, in place of any ban that is running.
func (s Set) Ban(now, until int64) {
	for i := range s {
		x := s[i].write()
		x.BannedUntil = until
		x.banLength = until - now
	}
}

// boundBan keeps a clock that is set back from making a ban last longer than its length.
func (c *Counter) boundBan(now int64) {
	if x := c.extra; x != nil && x.banLength > 0 {
		x.BannedUntil = min(x.BannedUntil, now+x.banLength)
	}
}

// MayBan reports whether an adjustment by so many units starts the check's ban if it leaves no room.
func MayBan(check *limiter.Check, units int64) bool {
	return check.Ban > 0 && check.NoReserve && units > 0
}

// BanIfSpent starts the ban of an opened check if it has no room left, and reports whether it did.
func (s Set) BanIfSpent(check *limiter.Check, now int64) bool {
	if s.Banned(now) || s.room(check, now) > 0 {
		return false
	}
	s.Ban(now, now+check.Ban.Milliseconds())
	return true
}

// CheckBan checks the length that [limiter.Admin.Ban] is given.
func CheckBan(length time.Duration) error {
	if length < time.Millisecond || length > limiter.Year {
		return invalid("a ban lasts from a millisecond to a year, not %v", length)
	}
	return nil
}
