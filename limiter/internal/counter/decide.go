package counter

import (
	"fmt"
	"time"

	"rate-limiting-go/limiter"
)

// Validate reports why a request's checks cannot be used, if so.
func Validate(checks []limiter.Check) error {
	if len(checks) > limiter.MaxChecks {
		return invalid("a request has at most %d checks, not %d", limiter.MaxChecks, len(checks))
	}
	for i := range checks {
		if err := checks[i].Validate(); err != nil {
			return err
		}
		for j := range i {
			if checks[j].Key == checks[i].Key {
				return invalid("checks %d and %d have one key; give one check both windows, or each its own Rule", j, i)
			}
		}
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", limiter.ErrInvalid, fmt.Sprintf(format, args...))
}

// Adjustment checks the arguments of [limiter.Store.Adjust], and returns units within what a counter holds.
func Adjustment(check *limiter.Check, units int64) (int64, error) {
	if err := check.Validate(); err != nil {
		return 0, err
	}
	for _, w := range check.Windows {
		if !w.Algorithm.CanAdjust() {
			return 0, invalid("a %v window cannot be adjusted", w.Algorithm)
		}
	}
	return min(max(units, -maxCount), maxCount), nil
}

// An Outcome says whether a check was charged for a request. The numbers are stored in Redis.
type Outcome uint8

// The outcomes.
const (
	Free Outcome = iota
	Admitted
	Penalized
)

// A Result is what a request did to one of its checks.
type Result struct {
	Outcome    Outcome
	Units      int64 // what it was charged
	BanStarted bool
	Threshold  int
}

// Needs returns the cost that a check must have room for.
func Needs(check *limiter.Check) int64 {
	if check.Partial {
		return min(check.Units(), 1)
	}
	return check.Units()
}

// Fits reports whether an opened check would admit its request.
func (s Set) Fits(check *limiter.Check, now int64) bool {
	cost := Needs(check)
	for _, w := range check.Windows {
		if !check.Free && !s.find(w).fits(now, cost) {
			return false
		}
	}
	return !s.Banned(now)
}

// Cost returns what an opened check would charge its request.
func (s Set) Cost(check *limiter.Check, now int64) int64 {
	if check.Partial {
		return min(check.Units(), max(s.room(check, now), 1))
	}
	return check.Units()
}

// Conclude charges or bans an opened check, given what Fits said of it and whether the whole request
// is allowed.
func (s Set) Conclude(check *limiter.Check, now int64, fits, allowed bool) (r Result) {
	switch {
	case fits && allowed:
		r.Outcome = Admitted
	case !fits && !s.Banned(now):
		if check.Penalizes() {
			r.Outcome = Penalized
		}
		if check.Ban > 0 {
			r.BanStarted = true
			s.Ban(now, now+check.Ban.Milliseconds())
		}
	}
	if r.Outcome != Free {
		r.Units = s.Cost(check, now)
		s.Charge(check, now, r.Units)
	}
	return r
}

// Begin starts a new decision in d's memory.
func Begin(d *limiter.Decision, allowed bool, source limiter.Source, now int64) {
	*d = limiter.Decision{Allowed: allowed, Source: source, Now: time.UnixMilli(now), Windows: d.Windows[:0]}
}

// Describe adds the status of each window of an opened check, the request's i-th, to d.
func (s Set) Describe(d *limiter.Decision, i int, check *limiter.Check, now int64, r Result) {
	admitted := r.Outcome == Admitted
	cost := check.Units()
	if admitted && check.Partial {
		cost = r.Units
	}
	var ban time.Duration
	if !admitted {
		ban = between(now, s.BannedUntil())
	}
	for n, w := range check.Windows {
		c := s.find(w)
		d.Windows = append(d.Windows, limiter.Status{
			Window:     w,
			Check:      i,
			Cost:       cost,
			BanStarted: r.BanStarted,
			DryRun:     check.DryRun,
		})
		status := &d.Windows[len(d.Windows)-1]
		c.describe(status, now)
		describeBan(status, ban)
		if !admitted && !check.Free {
			c.describeWait(status, now, Needs(check))
		}
		if r.Threshold > 0 && n == check.Longest() {
			status.Threshold = r.Threshold
		}
		if check.DryRun {
			continue
		}
		d.RetryAfter = max(d.RetryAfter, status.Wait)
		if admitted && w.Algorithm == limiter.LeakyBucket {
			d.Delay = max(d.Delay, between(now, c.drainsTo(cost)))
		}
	}
}

// describe fills in what the counter has used and has left.
func (c *Counter) describe(status *limiter.Status, now int64) {
	allowance := c.Allowance()
	status.Used = c.Used(now)
	status.Granted = allowance.Grant + allowance.Kept
	status.Limit += status.Granted
	status.Remaining = max(allowance.Total()-status.Used, 0)
	status.Reset = between(now, c.ResetsAt())
	if c.aligned() {
		status.Overage = allowance.overage(status.Used)
	}
}

// describeBan fills in a ban that lasts so much longer.
func describeBan(status *limiter.Status, ban time.Duration) {
	if ban > 0 {
		status.Ban = ban
		status.Wait = ban
		status.Remaining = 0
		status.Reset = max(status.Reset, ban)
	}
}

// describeWait fills in how long a request that was not admitted must wait for this counter, if at all.
func (c *Counter) describeWait(status *limiter.Status, now, cost int64) {
	switch {
	case c.fits(now, cost):
	case c.everFits(cost):
		status.Wait = max(status.Ban, between(now, c.fitsAt(cost)), time.Millisecond)
		status.Reset = max(status.Reset, status.Wait)
	default:
		status.Wait = limiter.Never
	}
}

// between returns the time from now until t, or 0 if t has passed.
func between(now, t int64) time.Duration { return time.Duration(max(t-now, 0)) * time.Millisecond }
