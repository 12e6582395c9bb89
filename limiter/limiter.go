// Package limiter decides whether a request fits within its rate limits.
//
// A request names one or more [Check]s, and a [Store] either charges all of them or none. There are
// two ways to get a store: memory.New counts within one process, and redisstore.Open holds one limit
// across many processes through Redis. Both count in exact integers and give the same answers.
package limiter

import (
	"context"
	"time"
)

// A Store keeps counters. Implementations are safe for concurrent use. Each method returns an error
// that wraps [ErrInvalid] for a check that fails [Check.Validate].
type Store interface {
	// Take admits a request if every window of every check has room for it, and then charges them
	// all. Otherwise it charges none, apart from a [Check.Penalty]. Two checks with one key are invalid.
	//
	// The outcome overwrites d, whose memory is reused. A refusal is a decision, not an error: an
	// error means that no decision could be made.
	Take(ctx context.Context, checks []Check, d *Decision) error

	// Peek reports whether Take would admit the request now, and what each window has used so far.
	// It charges nothing, starts no ban and reports no threshold.
	Peek(ctx context.Context, checks []Check, d *Decision) error

	// Adjust corrects what a check was charged for a request whose [Decision.Now] was at. Units is
	// the real cost minus [Check.Units]. Every window's algorithm must pass [Algorithm.CanAdjust].
	// [Reservation.Settle] is the simpler way to call it.
	//
	// A positive amount is charged to the present window, even past the limit. A Calendar period keeps
	// its own late costs, until the period after it has ended too. A negative amount is refunded from the
	// window that at falls in, down to zero at most. A token bucket takes a refund for one Size after at,
	// and goes into debt for one Size at most.
	//
	// Adjust changes no counter's limit or calendar, and ends no ban. With NoReserve, a cost that leaves
	// no room starts the check's Ban.
	//
	// Adjust never waits for Redis, and takes effect there once. A window can pass its limit by what
	// the requests that were in flight when it filled up cost beyond their reserves.
	Adjust(check Check, at time.Time, units int64) error
}
