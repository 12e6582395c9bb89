package limiter

import (
	"math"
	"time"
)

// A Source says what a decision rests on.
type Source uint8

// The sources of a decision.
const (
	Local    Source = iota // this process's counters, or its credit in batched mode
	Remote                 // an exact check in Redis
	Fallback               // this process alone, because Redis could not be reached
)

func (s Source) String() string { return [...]string{"local", "redis", "fallback"}[s] }

// Never is the wait of a request that no waiting would admit: its cost is more than the limit allows in a
// whole window. Test for it before adding to a wait or passing one on to a client.
const Never time.Duration = math.MaxInt64

// A Decision is the answer to one request.
type Decision struct {
	Allowed    bool
	Delay      time.Duration // how long an allowed request must wait for its turn in a LeakyBucket
	RetryAfter time.Duration // the shortest wait after which a refused request would pass, or Never
	Now        time.Time     // the time of the decision, on the clock that the counters follow
	Source     Source
	Windows    []Status // one for each window of each check, in the order given
}

// A Status describes one window just after a decision. The examples are for the second request
// to a Fixed window of 5 a minute, 20 seconds into the minute.
type Status struct {
	Window
	Check     int           // index of the check that the window belongs to
	Cost      int64         // 1: what the check took, or would have needed
	Used      int64         // 2; may pass the limit by overage, a penalty, a late cost or an outage
	Remaining int64         // 3; never negative, and without overage
	Wait      time.Duration // 0; positive if this window refused the request: until it has room, or Never

	// Reset is 40s: the time until the window ends, the bucket is at rest or a log's oldest entry
	// expires. It is at least Wait, unless that is Never.
	Reset time.Duration

	Granted    int64         // how much of Limit comes from grants, kept ones included
	Overage    int64         // how much of Used was served past Limit
	Ban        time.Duration // positive while the key is banned: until the ban ends. Wait is at least this
	BanStarted bool          // this request started the ban
	DryRun     bool          // the check is a dry run, so a positive Wait refused nothing

	// Threshold is a percentage of [Check.NotifyAt] if this is the one request that reports it, and
	// otherwise 0. That is the request that reaches the percentage, or the next one, admitted or not,
	// if a late cost or another node's batch did. One that passes several reports the highest.
	Threshold int
}

// Charged reports whether the request was admitted and charged to checks[check]. Only then is there
// anything to [Store.Adjust].
func (d *Decision) Charged(check int) bool {
	for i := range d.Windows {
		if s := &d.Windows[i]; s.Check == check && s.Wait > 0 {
			return false
		}
	}
	return d.Allowed
}

// Tightest returns the window that a client should pace itself by: the one with room for fewest
// more such requests, and the longer on a tie. Windows that refused the request come before all
// others. Dry runs are left out, and it is nil if no window remains.
func (d *Decision) Tightest() *Status { return d.TightestOf(0) }

// TightestOf is Tightest among the windows of one size, or of any size for 0.
func (d *Decision) TightestOf(size time.Duration) *Status {
	var best *Status
	for i := range d.Windows {
		s := &d.Windows[i]
		if !s.DryRun && (size == 0 || s.Size == size) && (best == nil || s.tighter(best)) {
			best = s
		}
	}
	return best
}

func (s *Status) tighter(other *Status) bool {
	room := s.Remaining / max(s.Cost, 1)
	otherRoom := other.Remaining / max(other.Cost, 1)
	switch {
	case (s.Wait > 0) != (other.Wait > 0):
		return s.Wait > 0
	case room != otherRoom:
		return room < otherRoom
	default:
		return s.Size > other.Size
	}
}
