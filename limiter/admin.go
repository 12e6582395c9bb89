package limiter

import (
	"context"
	"errors"
	"time"
)

// An Admin reads and changes counters on an operator's behalf. memory.Store and redisstore.Backend are both
// one. A node that batches notices a change within one sync interval of the key's next request.
type Admin interface {
	// Usage returns all that is stored for a key, by the limits that were last applied to it.
	Usage(ctx context.Context, key Key) (Usage, error)

	// AddGrant adds a grant to each of the check's windows, and reports whether it is new: the same ID
	// grants once. The check's limits and calendar serve only for a window that has no counter yet.
	AddGrant(ctx context.Context, check Check, g Grant) (added bool, err error)

	// Revoke takes back the unspent part of a grant, and returns how much that was.
	Revoke(ctx context.Context, key Key, id string) (units int64, err error)

	// Reset clears a key's present counts, the grants that would have ended with them, and its ban. Closed
	// periods stay, and so does the unspent part of a kept grant. It returns the state just before.
	Reset(ctx context.Context, key Key) (Decision, error)

	// Ban makes every check of the key refuse for up to a Year, in place of any ban that is running.
	Ban(ctx context.Context, key Key, length time.Duration) (until time.Time, err error)

	// Unban lifts a key's ban, and reports whether it had one. Its counts stay.
	Unban(ctx context.Context, key Key) (was bool, err error)
}

// Errors about grants.
var (
	ErrNoGrant       = errors.New("no grant has that id")
	ErrGrantConflict = errors.New("a different grant has that id")
)

// Bounds on what a key remembers.
const (
	MaxHistory = 13   // closed periods of each Calendar window
	MaxGrants  = 1000 // grants; the oldest that has nothing left makes room for a new one
)

// A Grant raises a limit. A period spends its own limit first, then the grants that end with it, and then
// the kept ones; of each kind, the oldest first.
type Grant struct {
	ID    string // up to MaxName bytes; an empty one is replaced with a random one
	Units int64  // 1 to MaxLimit
	Keep  bool   // carry what is unspent over to later periods; the check must have one window, a Calendar one

	// These are results, in a [Usage].
	At      time.Time // when it was made
	Left    int64     // what is unspent, and has neither ended nor been revoked
	Revoked bool
}

// A Usage is what one key has used.
type Usage struct {
	Key         Key
	Name        string        // the latest [Check.Name] of a Calendar window
	BannedUntil time.Time     // zero unless a ban is running
	Windows     []WindowUsage // shortest first
	Grants      []Grant       // oldest first; a scan leaves them out
	Damaged     bool          // something that is stored for the key could not be read, and is left out
}

// A WindowUsage is the status of one window for one more request, with its periods. A log or a bucket has no
// periods, so they are zero. So is Previous for a Fixed window, whose key may have expired with it.
type WindowUsage struct {
	Status
	AllowedOverage    int64 // the last [Check.Overage]
	Current, Previous Period

	// History has the closed periods of a Calendar window in which anything was used or granted, newest
	// first. No such period is missing from Since on.
	History []Period
	Since   time.Time
}

// A Period is what was used in one window of time.
type Period struct {
	Start, End time.Time // in the zone of the window's calendar
	Name       string    // the client's, then
	Used       int64
	Limit      int64 // the last that was applied in the period, plus Granted
	Granted    int64 // the period's own grants, and the kept ones that were on hand
	Kept       int64 // how much of Used was paid with kept grants
	Overage    int64 // how much of Used neither a limit nor a grant paid for
}

// PeriodAt returns the period that t falls in. It reports false if the window's count of that time is not
// kept. For a time at which the client used nothing, the period may be zero.
func (w *WindowUsage) PeriodAt(t time.Time) (p Period, known bool) {
	switch {
	case w.Current.contains(t):
		return w.Current, true
	case w.Previous.contains(t):
		return w.Previous, true
	}
	for _, closed := range w.History {
		if closed.contains(t) {
			return closed, true
		}
	}
	return Period{}, !w.Since.IsZero() && !t.Before(w.Since) && t.Before(w.Current.Start)
}

func (p *Period) contains(t time.Time) bool { return !t.Before(p.Start) && t.Before(p.End) }
