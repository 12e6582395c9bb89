package counter

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"rate-limiting-go/limiter"
)

// A Grant is the record of a [limiter.Grant]. Counters hold only the sums of their grants; the records tell
// which ids have been used, and whose units the unspent ones are. Redis stores them as JSON.
type Grant struct {
	ID      string        `json:"id"`
	Units   int64         `json:"units"`
	Keep    bool          `json:"keep,omitempty"`
	At      int64         `json:"at"`
	Windows []GrantWindow `json:"windows"`
	Revoked bool          `json:"revoked,omitempty"`
}

// A GrantWindow names a counter that a grant was added to.
type GrantWindow struct {
	Algorithm limiter.Algorithm `json:"algorithm"`
	Seconds   int64             `json:"seconds"`
}

// Window returns a window that counts in the named counter.
func (w GrantWindow) Window() limiter.Window {
	return limiter.Window{Algorithm: w.Algorithm, Size: time.Duration(w.Seconds) * time.Second}
}

// NewGrant checks the arguments of [limiter.Admin.AddGrant], and returns the grant's record without its time.
func NewGrant(check *limiter.Check, g limiter.Grant) (Grant, error) {
	if err := check.Validate(); err != nil {
		return Grant{}, err
	}
	switch {
	case g.Units < 1 || g.Units > limiter.MaxLimit:
		return Grant{}, invalid("a grant is from 1 to %d, not %d", int64(limiter.MaxLimit), g.Units)
	case len(g.ID) > limiter.MaxName || !utf8.ValidString(g.ID):
		return Grant{}, invalid("a grant's id is up to %d bytes of UTF-8", limiter.MaxName)
	case g.Keep && (len(check.Windows) > 1 || check.Windows[0].Algorithm != limiter.Calendar):
		return Grant{}, invalid("a kept grant is for one calendar window")
	}
	record := Grant{ID: cmp.Or(strings.Clone(g.ID), rand.Text()[:12]), Units: g.Units, Keep: g.Keep}
	for _, w := range check.Windows {
		if !w.Algorithm.CanGrant() {
			return Grant{}, invalid("a grant lasts until its window ends, and a %v has no end", w.Algorithm)
		}
		record.Windows = append(record.Windows, GrantWindow{Algorithm: w.Algorithm, Seconds: int64(w.Size / time.Second)})
	}
	return record, nil
}

// CheckBan checks the length that [limiter.Admin.Ban] is given.
func CheckBan(length time.Duration) error {
	if length < time.Millisecond || length > limiter.Year {
		return invalid("a ban lasts from a millisecond to a year, not %v", length)
	}
	return nil
}

// Grants are the records of one key, oldest first.
type Grants []Grant

// Index returns the position of the grant with the given id, or -1.
func (gs Grants) Index(id string) int {
	return slices.IndexFunc(gs, func(g Grant) bool { return g.ID == id })
}

// With returns the records with g added, and reports whether it is new. The counters are the key's, advanced.
func (gs Grants) With(g Grant, counters Set) (all Grants, added bool, err error) {
	if i := gs.Index(g.ID); i >= 0 {
		if gs[i].Units != g.Units || gs[i].Keep != g.Keep {
			return gs, false, fmt.Errorf("%w: %q was for %d units", limiter.ErrGrantConflict, g.ID, gs[i].Units)
		}
		return gs, false, nil
	}
	all = slices.Clone(gs)
	for i := 0; len(all) >= limiter.MaxGrants; i++ {
		if i == len(all) {
			return gs, false, invalid("the key has %d unspent grants already", limiter.MaxGrants)
		}
		if all.left(i, counters) == 0 {
			all = slices.Delete(all, i, i+1)
		}
	}
	return append(all, g), true, nil
}

// Live reports whether g is part of the allowance of an advanced counter.
func (g *Grant) Live(c *Counter) bool {
	named := slices.ContainsFunc(g.Windows, func(w GrantWindow) bool { return c.SameCounter(w.Window()) })
	return named && !g.Revoked && (g.Keep || g.At >= c.At)
}

// Newer returns the units of those grants of c that are spent only after the i-th, which is of the same kind.
func (gs Grants) Newer(i int, c *Counter) (units int64) {
	for _, g := range gs[i+1:] {
		if g.Keep == gs[i].Keep && g.Live(c) {
			units += g.Units
		}
	}
	return units
}

// leftIn returns what is unspent of the i-th grant in one counter.
func (gs Grants) leftIn(i int, c *Counter) int64 {
	if !gs[i].Live(c) {
		return 0
	}
	allowance := c.Allowance()
	unspent := allowance.Grant - allowance.grantSpent(c.Count)
	if gs[i].Keep {
		unspent = allowance.Kept - allowance.keptSpent(c.Count)
	}
	return min(max(unspent-gs.Newer(i, c), 0), gs[i].Units)
}

// left returns the most that is unspent of the i-th grant in any counter.
func (gs Grants) left(i int, counters Set) (units int64) {
	for j := range counters {
		units = max(units, gs.leftIn(i, &counters[j]))
	}
	return units
}

// Describe returns the grants as a [limiter.Usage] has them.
func (gs Grants) Describe(counters Set) (grants []limiter.Grant) {
	for i, g := range gs {
		grants = append(grants, limiter.Grant{
			ID:      g.ID,
			Units:   g.Units,
			Keep:    g.Keep,
			At:      time.UnixMilli(g.At),
			Left:    gs.left(i, counters),
			Revoked: g.Revoked,
		})
	}
	return grants
}

// maxGranted keeps an allowance exact in Lua.
const maxGranted = 1 << 50

// grant adds units to the allowance of the current window, or takes them off if they are negative.
func (c *Counter) grant(units int64, keep bool, now int64) {
	x := c.write()
	if keep {
		x.Kept = min(x.Kept+units, maxGranted)
	} else {
		x.Grant = min(x.Grant+units, maxGranted)
	}
	if x.ThresholdExpires > now {
		x.rebase(max(x.ThresholdBase+units, 0), c.Used(now))
	}
}

// AddGrant adds g to its counters, which are open.
func (s Set) AddGrant(g *Grant, now int64) {
	for _, w := range g.Windows {
		s.find(w.Window()).grant(g.Units, g.Keep, now)
	}
}

// Revoke takes what is unspent of the i-th grant off advanced counters, and returns the most that any lost.
func (s Set) Revoke(gs Grants, i int, now int64) (units int64) {
	for j := range s {
		if left := gs.leftIn(i, &s[j]); left > 0 {
			s[j].grant(-left, gs[i].Keep, now)
			units = max(units, left)
		}
	}
	gs[i].Revoked = true
	return units
}

// HasGrant reports whether any advanced counter has a grant.
func (s Set) HasGrant() bool {
	return slices.ContainsFunc(s, func(c Counter) bool { return c.read().Grant+c.read().Kept > 0 })
}

// Reset clears advanced counters, as [limiter.Admin.Reset] describes.
func (s Set) Reset() {
	for i := range s {
		c := &s[i]
		kept := c.Allowance().next(c.Count).Kept
		c.Count = 0
		if c.Algorithm != limiter.Calendar {
			c.Previous = 0
		}
		if x := c.extra; x != nil {
			x.Details = Details{End: x.End, PreviousGrant: x.PreviousGrant, Kept: kept}
			x.log = admissionLog{}
		}
	}
}
