package limiter

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// An Algorithm is a way to count requests against a limit.
type Algorithm uint8

// The algorithms. Their numbers are part of the Redis script's input.
const (
	// Sliding estimates the last Size of traffic as current + previous × (1 − elapsed / Size), from
	// two fixed windows. An even pace within the limit is never refused. If the previous window's
	// requests all came at its very end, twice the limit can pass within one Size.
	Sliding Algorithm = iota

	// Fixed counts in windows that start at multiples of Size since the Unix epoch. Twice the limit
	// can pass around the edge between two.
	Fixed

	// Calendar is Fixed with windows, called periods, that follow the calendar: its Size is Day, Week,
	// Month or Year. They turn in UTC unless the [Check] has a Zone or a BillingDay. The last
	// MaxHistory periods stay readable through [Admin.Usage].
	Calendar

	// SlidingLog keeps the time of each admission, and never admits more than the limit within any
	// span of Size. Its memory grows with the limit, which is at most MaxLogLimit.
	SlidingLog

	// TokenBucket holds Burst tokens and regains Limit of them per Size, evenly. In any span t it
	// admits at most Burst + Limit × t / Size.
	TokenBucket

	// LeakyBucket spaces requests Size / Limit apart by delaying them, and refuses one that would
	// have more than Burst ahead of it.
	LeakyBucket
)

var algorithmNames = [...]string{"sliding", "fixed", "calendar", "sliding_log", "token_bucket", "leaky_bucket"}

func (a Algorithm) String() string { return algorithmNames[a] }

// CanAdjust reports whether [Store.Adjust] works on the algorithm. A log and a leaky bucket promise
// exact spacing, which a cost that is known later would break.
func (a Algorithm) CanAdjust() bool { return a != SlidingLog && a != LeakyBucket }

// CanGrant reports whether the algorithm counts in windows that end, as grants and overage need.
func (a Algorithm) CanGrant() bool { return a == Sliding || a == Fixed || a == Calendar }

// ParseAlgorithm is the inverse of [Algorithm.String].
func ParseAlgorithm(name string) (Algorithm, bool) {
	i := slices.Index(algorithmNames[:], name)
	return Algorithm(max(i, 0)), i >= 0
}

// Bounds on a [Window], and the four sizes of a Calendar window.
const (
	MaxLimit    = 1_000_000_000_000
	MaxLogLimit = 10_000

	Day   = 24 * time.Hour
	Week  = 7 * Day
	Month = 30 * Day
	Year  = 365 * Day
)

// A Window allows Limit requests per Size.
type Window struct {
	Algorithm Algorithm
	Size      time.Duration // whole seconds, up to Year
	Limit     int64         // up to MaxLimit; with 0, only grants and overage are served
	Burst     int64         // TokenBucket: its capacity, 0 meaning Limit. LeakyBucket: its queue's length
}

// Validate reports why w cannot be used, if so.
func (w Window) Validate() error {
	switch {
	case w.Algorithm > LeakyBucket:
		return fmt.Errorf("unknown algorithm %d", w.Algorithm)
	case w.Size < time.Second || w.Size > Year || w.Size%time.Second != 0:
		return fmt.Errorf("a window is a whole number of seconds up to a year, not %v", w.Size)
	case w.Limit < 0 || w.Limit > MaxLimit:
		return fmt.Errorf("a limit is from 0 to %d, not %d", int64(MaxLimit), w.Limit)
	case w.Burst < 0 || w.Burst > MaxLimit:
		return fmt.Errorf("a burst is from 0 to %d, not %d", int64(MaxLimit), w.Burst)
	case w.Algorithm == SlidingLog && w.Limit > MaxLogLimit:
		return fmt.Errorf("a sliding log's limit is at most %d, not %d", MaxLogLimit, w.Limit)
	case w.Algorithm == Calendar && w.Size != Day && w.Size != Week && w.Size != Month && w.Size != Year:
		return errors.New("a calendar window is a day, a week, a month or a year")
	}
	return nil
}

// Capacity returns the most that w admits at one instant.
func (w Window) Capacity() int64 {
	switch {
	case w.Limit == 0:
		return 0
	case w.Algorithm == LeakyBucket:
		return w.Burst + 1
	case w.Algorithm == TokenBucket && w.Burst > 0:
		return w.Burst
	}
	return w.Limit
}

// SameCounter reports whether w and other count in the same counter of a key. They do if they have
// one algorithm and size. A Calendar day also shares the counter of a Fixed day.
func (w Window) SameCounter(other Window) bool {
	isDay := func(a Algorithm) bool { return w.Size == Day && (a == Fixed || a == Calendar) }
	return w.Size == other.Size && (w.Algorithm == other.Algorithm || isDay(w.Algorithm) && isDay(other.Algorithm))
}
