package counter

import (
	"cmp"
	"slices"
	"time"

	"rate-limiting-go/limiter"
)

// Advance lets time pass for every counter.
func (s Set) Advance(now int64) {
	for i := range s {
		s[i].boundBan(now)
		s[i].Advance(now)
	}
}

// Sort puts the counters in the order of a [limiter.Usage].
func (s Set) Sort() {
	slices.SortFunc(s, func(a, b Counter) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Algorithm, b.Algorithm))
	})
}

// Inspect returns what one more request to all of the advanced counters would be told.
func (s Set) Inspect(source limiter.Source, now int64) (d limiter.Decision) {
	var check limiter.Check
	for i := range s {
		check.Windows = append(check.Windows, s[i].Window)
	}
	Begin(&d, false, source, now)
	s.Describe(&d, 0, &check, now, Result{})
	d.Allowed = d.RetryAfter == 0
	return d
}

// Usage describes advanced counters in u, whose memory it reuses. The key's ban ends at bannedUntil.
func (s Set) Usage(u *limiter.Usage, key limiter.Key, bannedUntil, now int64) {
	*u = limiter.Usage{Key: key, Windows: slices.Grow(u.Windows[:0], len(s))[:len(s)]}
	if bannedUntil > now {
		u.BannedUntil = time.UnixMilli(bannedUntil)
	}
	for i := range s {
		c, w := &s[i], &u.Windows[i]
		*w = limiter.WindowUsage{
			Status:         limiter.Status{Window: c.Window, Cost: 1},
			AllowedOverage: c.Overage(),
			History:        w.History[:0],
		}
		c.describe(&w.Status, now)
		describeBan(&w.Status, between(now, bannedUntil))
		c.describeWait(&w.Status, now, 1)
		if c.aligned() {
			c.describePeriods(w)
			u.Name = cmp.Or(w.Current.Name, u.Name)
		}
	}
}

func (c *Counter) describePeriods(w *limiter.WindowUsage) {
	x := c.read()
	present := Period{Start: c.At, End: c.end(), Used: c.Count, Allowance: c.Allowance()}
	if x.ledger != nil {
		present.Name = x.ledger.Name
		c.describeHistory(w, x.ledger)
	}
	w.Current = c.describePeriod(present)

	switch {
	case c.Algorithm == limiter.Fixed:
	case len(w.History) > 0 && w.History[0].End.Equal(w.Current.Start):
		w.Previous = w.History[0]
	default:
		start, _ := c.bounds(c.At - 1)
		allowance := Allowance{Limit: c.Limit, Grant: x.PreviousGrant}
		w.Previous = c.describePeriod(Period{
			Start: start, End: c.At, Used: c.Previous, Allowance: allowance, Name: present.Name,
		})
	}
}

func (c *Counter) describeHistory(w *limiter.WindowUsage, l *Ledger) {
	since := c.historyStart()
	for _, p := range l.Closed {
		if p.Start == 0 {
			p.Start, _ = c.bounds(p.End - 1)
			since = max(since, p.Start)
		}
		if p.Used+p.Grant > 0 {
			w.History = append(w.History, c.describePeriod(p))
		}
	}
	w.Since = time.UnixMilli(since)
}

func (c *Counter) describePeriod(p Period) limiter.Period {
	zone := cmp.Or(c.Calendar().Zone, time.UTC)
	return limiter.Period{
		Start:   time.UnixMilli(p.Start).In(zone),
		End:     time.UnixMilli(p.End).In(zone),
		Name:    p.Name,
		Used:    p.Used,
		Limit:   p.Limit + p.Grant + p.Kept,
		Granted: p.Grant + p.Kept,
		Kept:    p.keptSpent(p.Used),
		Overage: p.overage(p.Used),
	}
}
