package quota

import (
	"context"
	"slices"
)

// Inspect reports on each limit that the client has used or is refused by, and then on the config's others
// that apply to it. It uses no quota. Only if the report is not Refused and has nothing Unchecked is the
// client known to be within its limits.
func (d *Deployment) Inspect(ctx context.Context, q Query) (*Report, error) {
	a, err := open(ctx, d.recent, &q, present)
	if err != nil {
		return nil, err
	}
	inUse := slices.DeleteFunc(slices.Clone(a.counters), func(c *counter) bool { return !c.inUse() })
	refusals := a.recentRefusals(ctx)
	unused := a.unused()
	r := a.report(inUse, &a.unchecked)
	for _, c := range unused {
		limit := a.describeCounter(c)
		limit.Unused = true
		r.Limits = append(r.Limits, limit)
	}
	r.Refusals = refusals
	r.Refused = a.isRefused(inUse)
	return r, nil
}

// maxUnused is how many unused limits are reported. A client has one for each route with an instance of its own.
const maxUnused = 20

// unused returns the counters that the client's requests would be charged to, and whose limits are known.
func (a *account) unused() []*counter {
	unused := slices.DeleteFunc(slices.Clone(a.counters), func(c *counter) bool {
		return c.inUse() || c.Windows == nil || c.goesByLastLimit || !c.isMeant()
	})
	if len(unused) > maxUnused {
		a.notes.add("Of %d unused limits, this shows the first %d.", len(unused), maxUnused)
		return unused[:maxUnused]
	}
	return unused
}

// isRefused reports whether the client's next request is refused, by one of these counters or without any.
func (a *account) isRefused(counters []*counter) bool {
	return a.refused || len(a.refusing(counters)) > 0
}

// refusing returns those counters that refuse the next request. Given the config, one that only a search has
// found is charged by no request.
func (a *account) refusing(counters []*counter) []*counter {
	return slices.DeleteFunc(slices.Clone(counters), func(c *counter) bool {
		return !c.refuses() || a.hasConfig && c.Windows == nil
	})
}

func (c *counter) refuses() bool {
	refuses := !c.stored.BannedUntil.IsZero()
	for _, status := range c.next {
		refuses = refuses || status.Wait > 0
	}
	return refuses && !c.DryRun
}
