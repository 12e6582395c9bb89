package limiter

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Key says whose requests are counted together. With a window's algorithm and size it names one
// counter. The limit is no part of the name, so changing it keeps the count.
type Key struct {
	Namespace string // limits that share a namespace share counters
	Rule      string // tells the limits of one namespace apart; may be empty
	Kind      string // the kind of identity, such as "consumer" or "ip"
	Value     string // the identity; it reaches Redis as it is, so [Digest] anything secret or long
}

// A Check is one limit applied to one identity. Only Key and Windows are needed.
type Check struct {
	Key     Key
	Windows []Window // no two may name one counter
	Cost    int64    // what the request uses up; 0 means 1
	Penalty bool     // charge the requests that this check refuses too; for Sliding windows only

	// NoReserve makes the check charge nothing, and pass while any room is left. Charge the real
	// cost with [Store.Adjust] once it is known.
	NoReserve bool

	// Free makes the check charge nothing, and pass unless the key is banned, even with no room left.
	Free bool

	// Partial makes the check take Cost, or what is left if that is less. It refuses only when nothing
	// is left, and [Status.Cost] says what it took. Every window must pass [Algorithm.CanAdjust].
	Partial bool

	// Overage is how many units are served and counted past the limit of the longest window, or
	// AnyOverage. That window must pass [Algorithm.CanGrant].
	Overage int64

	// DryRun makes the check count and report as it would otherwise, without refusing or delaying
	// the request. It is not charged for a request that it would have refused.
	DryRun bool

	// Ban is for how long the key is refused once it has hit its limit: from the first request that
	// finds no room or, with NoReserve, from the [Store.Adjust] that leaves none. Requests during a ban
	// do not lengthen it, and the windows keep their counts.
	Ban time.Duration

	// NotifyAt lists percentages of the longest window's limit, from 1 to 100. In each window, one
	// request over all nodes reports that a percentage has been reached: see [Status.Threshold]. If a
	// grant or a higher limit puts the count below a percentage again, it is reported again.
	NotifyAt []int

	// Member says who asks, where clients with different limits share one key. NotifyAt then goes by
	// the highest of their limits, and only the member that brought that limit can lower it.
	Member string

	// Name is the client's readable name, which is kept with each Calendar period, up to MaxName bytes.
	// An empty one leaves the stored name as it is.
	Name string

	// Zone and BillingDay say when Calendar windows turn: at midnight in Zone (nil means UTC), and
	// for months and years on that day of the month (0 means 1), or on a shorter month's last day.
	// A week turns on Monday, and a year in January.
	//
	// Changing either gives no fresh quota. The running period keeps its end, and the next one ends
	// at the first new turn that is at least half a period after that.
	Zone       *time.Location
	BillingDay int
}

// ErrInvalid is wrapped by the error for a check or window that cannot be used.
var ErrInvalid = errors.New("invalid limit")

// ErrBusy is wrapped by the error for a request that Redis, though it answers, had no time for. No fallback
// decides such a request, so that load alone never lets one pass unchecked.
var ErrBusy = errors.New("too many requests are waiting for Redis")

// AnyOverage is the [Check.Overage] that has no bound.
const AnyOverage = -1

// Bounds on a request.
const (
	MaxChecks  = 255 // in a request
	MaxWindows = 100 // in a check
	MaxName    = 128 // bytes of a [Check.Name] or a [Grant.ID]
)

// Validate reports why c cannot be used, if so. Stores call it on every check.
func (c *Check) Validate() error {
	switch {
	case len(c.Windows) == 0 || len(c.Windows) > MaxWindows:
		return invalid("a check has from 1 to %d windows, not %d", MaxWindows, len(c.Windows))
	case c.Ban < 0 || c.Ban > Year:
		return invalid("a ban lasts up to a year, not %v", c.Ban)
	case c.BillingDay < 0 || c.BillingDay > 31:
		return invalid("a billing day is from 1 to 31, not %d", c.BillingDay)
	case c.Overage < AnyOverage || c.Overage > MaxLimit:
		return invalid("an overage is from -1 to %d, not %d", int64(MaxLimit), c.Overage)
	}
	for _, percent := range c.NotifyAt {
		if percent < 1 || percent > 100 {
			return invalid("a percentage to notify at is from 1 to 100, not %d", percent)
		}
	}
	for i, w := range c.Windows {
		if err := w.Validate(); err != nil {
			return invalid("%w", err)
		}
		switch {
		case slices.ContainsFunc(c.Windows[:i], w.SameCounter):
			return invalid("a check has two %v windows of %v", w.Algorithm, w.Size)
		case c.Partial && !w.Algorithm.CanAdjust():
			return invalid("a %v window cannot take part of a cost", w.Algorithm)
		case c.Overage != 0 && i == c.Longest() && !w.Algorithm.CanGrant():
			return invalid("overage is counted until a window ends, and a %v has no end", w.Algorithm)
		}
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

// Longest returns the index of the window that Overage and NotifyAt are about: the first of the longest.
func (c *Check) Longest() int {
	longest := 0
	for i := range c.Windows {
		if c.Windows[i].Size > c.Windows[longest].Size {
			longest = i
		}
	}
	return longest
}

// maxCost is more than any window holds, and small enough that sums stay exact in Redis's Lua.
const maxCost = 1000 * MaxLimit

// Units returns what an admitted request is charged in each window. A Partial check may take less.
func (c *Check) Units() int64 {
	if c.NoReserve || c.Free {
		return 0
	}
	return min(max(c.Cost, 1), maxCost)
}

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
