package quota

import (
	"context"
	"slices"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/activity"
)

// Reset clears the present counts, grants and bans of the client's own counters, and reports what they
// held. Closed periods and kept grants stay. With dryRun it only reports. If Redis fails half way, the
// report comes with the error, and has what was cleared.
func (d *Deployment) Reset(ctx context.Context, q Query, dryRun bool) (*Report, error) {
	if q.Window != 0 {
		return nil, invalid("window", "a reset clears all the windows of a limit")
	}
	a, err := open(ctx, d.current, &q, everything)
	if err != nil {
		return nil, err
	}
	for _, c := range a.counters {
		if !c.own && c.inUse() {
			a.notes.add("The counter of %s is shared with other clients, so it was kept. To clear it, name it alone.",
				a.describe(split(c.Key)))
		}
	}
	counters := a.distinct(func(c *counter) bool { return c.own && c.hasSomethingToReset() })
	if dryRun {
		r := a.report(counters, &a.unreached)
		r.Refused = a.isRefused(a.counters)
		return r, nil
	}
	cleared, err := a.change(ctx, counters, activity.CountersReset, func(c *counter, e *activity.Event) error {
		before, err := c.redis.store.Reset(ctx, c.Key)
		for _, w := range before.Windows { // the longest is the last
			e.Window = seconds(w.Size)
			e.Used = w.Used
		}
		return err
	})
	return a.reportRemoval(ctx, cleared), err
}

func (c *counter) hasSomethingToReset() bool {
	return !c.stored.BannedUntil.IsZero() || slices.ContainsFunc(c.stored.Windows, func(w limiter.WindowUsage) bool {
		return w.Used > 0 || w.Current.Granted > 0
	})
}
