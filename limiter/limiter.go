// Package limiter decides whether a request fits within its rate limits.
//
// A request names one or more [Check]s, and a [Store] either charges all of them or none. Package
// memory counts within one process; package fleet holds one limit across many processes through
// Redis. The algorithms are pure functions of state, time and cost (see [Counter]), in integers
// below 2^53 so that the Lua that runs inside Redis reaches the same results.
package limiter

import (
	"context"
	"time"
)

// A Store keeps counters. Implementations are safe for concurrent use.
type Store interface {
	// Take admits a request if every window of every check has room for it, and then charges them
	// all. Otherwise it charges none, apart from a [Check.Penalty]. The checks' keys must differ.
	//
	// The outcome overwrites d, whose memory is reused. A refusal is a decision, not an error: an
	// error means that no decision could be made.
	Take(ctx context.Context, checks []Check, d *Decision) error
}

// A Key says whose requests are counted together. With a window's algorithm and size it names one
// counter. The limit is no part of the name, so changing it keeps the count.
type Key struct {
	Namespace string // limits that share a namespace share counters
	Rule      string // tells the limits of one namespace apart; may be empty
	Kind      string // the kind of identity, such as "consumer" or "ip"
	Value     string // the identity; it reaches Redis as it is, so [Digest] anything secret or long
}

// A Check is one limit applied to one identity.
type Check struct {
	Key     Key
	Windows []Window // each must pass [Window.Validate], and no two may name one counter
	Cost    int64    // what the request uses up; 0 means 1
	Penalty bool     // charge the requests that this check refuses too; for Sliding windows only
}

// Units returns what the request uses up in each window.
func (c *Check) Units() int64 { return max(c.Cost, 1) }

// Penalizes reports whether a request that this check refuses is charged to it.
func (c *Check) Penalizes() bool {
	if !c.Penalty {
		return false
	}
	for _, w := range c.Windows {
		if w.Algorithm != Sliding {
			return false
		}
	}
	return true
}

// A Source says what a decision rests on.
type Source uint8

// The sources of a decision.
const (
	Local    Source = iota // this process's counters, or its credit in batched mode
	Remote                 // an exact check in Redis
	Fallback               // this process alone, because Redis could not be reached
)

func (s Source) String() string { return [...]string{"local", "redis", "fallback"}[s] }

// A Decision is the answer to one request.
type Decision struct {
	Allowed    bool
	Delay      time.Duration // how long an allowed request must wait for its turn in a LeakyBucket
	RetryAfter time.Duration // the shortest wait after which a refused request would pass
	Now        time.Time     // the time of the decision, on the clock that the counters follow
	Source     Source
	Windows    []Status // one for each window of each check, in the order given
}

// A Status describes one window just after a decision. The examples are for the second request
// to a Fixed window of 5 a minute, 20 seconds into the minute.
type Status struct {
	Window
	Check     int           // index of the check that the window belongs to
	Cost      int64         // 1: the check's units
	Used      int64         // 2; may pass the limit after a penalty, an overshoot or an outage
	Remaining int64         // 3; never negative
	Reset     time.Duration // 40s: until the window ends, the bucket is at rest or a log's oldest entry expires; at least Wait
	Wait      time.Duration // 0; positive if this window refused the request: until it has room
}

// Tightest returns the window that a client should pace itself by: the one with room for fewest
// more such requests, and the longer on a tie. Windows that refused the request come before all
// others. It is nil if there are no windows.
func (d *Decision) Tightest() *Status { return d.TightestOf(0) }

// TightestOf is Tightest among the windows of one size, or of any size for 0.
func (d *Decision) TightestOf(size time.Duration) *Status {
	var best *Status
	for i := range d.Windows {
		if s := &d.Windows[i]; (size == 0 || s.Size == size) && (best == nil || s.tighter(best)) {
			best = s
		}
	}
	return best
}

func (s *Status) tighter(other *Status) bool {
	switch room, otherRoom := s.Remaining/max(s.Cost, 1), other.Remaining/max(other.Cost, 1); {
	case (s.Wait > 0) != (other.Wait > 0):
		return s.Wait > 0
	case room != otherRoom:
		return room < otherRoom
	default:
		return s.Size > other.Size
	}
}
