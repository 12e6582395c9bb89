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

// A Journal lists what operators have done to the grants of one key, oldest first. Counters hold only the
// sums of their grants. The journal tells which ids have been used, and whose units the unspent ones are.
// Redis stores it as JSON.
type Journal []Entry

// An Entry is one operator's action. Its Kind and ID name it.
type Entry struct {
	Kind    EntryKind `json:"kind"`
	ID      string    `json:"id"`
	At      int64     `json:"at"`
	Changes []Change  `json:"changes"`
}

// An EntryKind says what an operator did.
type EntryKind string

// The kinds of entries. A revocation has the ID of its grant.
const (
	Granted EntryKind = "grant"
	Revoked EntryKind = "revoke"
	Cleared EntryKind = "reset"
)

// A Change is what an entry added to the [Allowance] of one counter; a negative number was taken off.
type Change struct {
	Algorithm limiter.Algorithm `json:"algorithm"`
	Seconds   int64             `json:"seconds"`
	Grant     int64             `json:"grant,omitempty"`
	Kept      int64             `json:"kept,omitempty"`
}

func changeOf(w limiter.Window, units int64, keep bool) Change {
	change := Change{Algorithm: w.Algorithm, Seconds: int64(w.Size / time.Second)}
	if keep {
		change.Kept = units
	} else {
		change.Grant = units
	}
	return change
}

// ChangeTo returns what the entry did to the counter of a window.
func (e *Entry) ChangeTo(w limiter.Window) Change {
	for _, change := range e.Changes {
		changed := limiter.Window{Algorithm: change.Algorithm, Size: time.Duration(change.Seconds) * time.Second}
		if w.SameCounter(changed) {
			return change
		}
	}
	return Change{}
}

// Units returns the most that the entry added to a counter, or took off one.
func (e *Entry) Units() (units int64) {
	for _, change := range e.Changes {
		sum := change.Grant + change.Kept
		units = max(units, sum, -sum)
	}
	return units
}

func (e *Entry) keeps() bool { return len(e.Changes) > 0 && e.Changes[0].Kept != 0 }

func randomID() string { return rand.Text()[:12] }

// NewGrant checks the arguments of [limiter.Admin.AddGrant], and returns the grant's entry without its time.
func NewGrant(check *limiter.Check, g limiter.Grant) (Entry, error) {
	if err := check.Validate(); err != nil {
		return Entry{}, err
	}
	switch {
	case g.Units < 1 || g.Units > limiter.MaxLimit:
		return Entry{}, invalid("a grant is from 1 to %d, not %d", int64(limiter.MaxLimit), g.Units)
	case len(g.ID) > limiter.MaxName || !utf8.ValidString(g.ID):
		return Entry{}, invalid("a grant's id is up to %d bytes of UTF-8", limiter.MaxName)
	case g.Keep && (len(check.Windows) > 1 || check.Windows[0].Algorithm != limiter.Calendar):
		return Entry{}, invalid("a kept grant is for one calendar window")
	}
	entry := Entry{Kind: Granted, ID: cmp.Or(strings.Clone(g.ID), randomID())}
	for _, w := range check.Windows {
		if !w.Algorithm.CanGrant() {
			return Entry{}, invalid("a grant lasts until its window ends, and a %v has no end", w.Algorithm)
		}
		entry.Changes = append(entry.Changes, changeOf(w, g.Units, g.Keep))
	}
	return entry, nil
}

func (j Journal) index(kind EntryKind, id string) int {
	return slices.IndexFunc(j, func(e Entry) bool { return e.Kind == kind && e.ID == id })
}

// Has reports whether the journal has a grant already. It is an error if that differs from the given one.
func (j Journal) Has(grant *Entry) (bool, error) {
	i := j.index(Granted, grant.ID)
	if i >= 0 && (j[i].Units() != grant.Units() || j[i].keeps() != grant.keeps()) {
		return true, fmt.Errorf("%w: %q was for %d units", limiter.ErrGrantConflict, grant.ID, j[i].Units())
	}
	return i >= 0, nil
}

// Revocation returns the entry that takes what is unspent of a grant off the key's advanced counters. It
// reports false if the grant has been revoked before.
func (j Journal) Revocation(id string, counters Set, now int64) (e Entry, isNew bool, err error) {
	i := j.index(Granted, id)
	if i < 0 {
		return e, false, fmt.Errorf("%w: %q", limiter.ErrNoGrant, id)
	}
	e = Entry{Kind: Revoked, ID: j[i].ID, At: now}
	for n := range counters {
		if left := j.unspentIn(&counters[n])[i]; left > 0 {
			e.Changes = append(e.Changes, changeOf(counters[n].Window, -left, j[i].keeps()))
		}
	}
	return e, j.index(Revoked, id) < 0, nil
}

// Clearing returns the entry for a reset of advanced counters: it ends the grants of their windows, and
// writes off what they have spent of the kept ones.
func (s Set) Clearing(now int64) Entry {
	e := Entry{Kind: Cleared, ID: randomID(), At: now}
	for i := range s {
		allowance := s[i].Allowance()
		change := changeOf(s[i].Window, -allowance.Grant, false)
		change.Kept = -allowance.keptSpent(s[i].Count)
		if change.Grant+change.Kept < 0 {
			e.Changes = append(e.Changes, change)
		}
	}
	return e
}

// With returns a copy of the journal with one more entry. A full one forgets its oldest grant that has nothing
// left in the key's advanced counters, with the resets before it.
func (j Journal) With(e Entry, counters Set) (Journal, error) {
	all := append(slices.Clone(j), e)
	grants, unspent := 0, j.unspent(counters)
	spent := -1
	for i := range j {
		if j[i].Kind != Granted {
			continue
		}
		grants++
		if spent < 0 && unspent[i] == 0 {
			spent = i
		}
	}
	switch {
	case e.Kind != Granted || grants < limiter.MaxGrants:
		return all, nil
	case spent < 0:
		return nil, invalid("the key has %d unspent grants already", limiter.MaxGrants)
	}
	return slices.DeleteFunc(all, func(old Entry) bool {
		return old.ID == j[spent].ID || old.Kind == Cleared && old.At <= j[spent].At
	}), nil
}

// Missing returns the entries of an earlier copy that the journal has lost, as opposed to forgotten.
func (j Journal) Missing(earlier Journal) (missing Journal) {
	type name struct {
		kind EntryKind
		id   string
	}
	has, grants := map[name]bool{}, 0
	for _, e := range j {
		has[name{kind: e.Kind, id: e.ID}] = true
		if e.Kind == Granted {
			grants++
		}
	}
	for _, e := range earlier {
		forgotten := grants >= limiter.MaxGrants && e.At <= j[len(j)-1].At
		if !has[name{kind: e.Kind, id: e.ID}] && !forgotten {
			missing = append(missing, e)
		}
	}
	return missing
}

// unspentIn returns what each entry has left in an advanced counter. Grants are spent oldest first, so the
// unspent units are those of the newest.
func (j Journal) unspentIn(c *Counter) []int64 {
	allowance := c.Allowance()
	grant := allowance.Grant - allowance.grantSpent(c.Count)
	kept := allowance.Kept - allowance.keptSpent(c.Count)

	unspent, revoked := make([]int64, len(j)), map[string]bool{}
	for i, e := range slices.Backward(j) {
		change := e.ChangeTo(c.Window)
		switch {
		case e.Kind == Revoked:
			revoked[e.ID] = true
		case e.Kind != Granted || revoked[e.ID]:
		case change.Kept > 0:
			unspent[i] = min(change.Kept, kept)
			kept -= unspent[i]
		case e.At >= c.At:
			unspent[i] = min(change.Grant, grant)
			grant -= unspent[i]
		}
	}
	return unspent
}

// unspent returns the most that each entry has left in any of the counters.
func (j Journal) unspent(counters Set) []int64 {
	most := make([]int64, len(j))
	for n := range counters {
		for i, units := range j.unspentIn(&counters[n]) {
			most[i] = max(most[i], units)
		}
	}
	return most
}

// Grants returns the grants as a [limiter.Usage] has them.
func (j Journal) Grants(counters Set) (grants []limiter.Grant) {
	unspent := j.unspent(counters)
	for i, e := range j {
		if e.Kind != Granted {
			continue
		}
		grants = append(grants, limiter.Grant{
			ID:      e.ID,
			Units:   e.Units(),
			Keep:    e.keeps(),
			At:      time.UnixMilli(e.At),
			Left:    unspent[i],
			Revoked: j.index(Revoked, e.ID) >= 0,
		})
	}
	return grants
}

// Bytes returns about how much memory the journal takes.
func (j Journal) Bytes() int {
	const perEntry = 128 // with a short id and one change
	return len(j) * perEntry
}

// maxGranted keeps an allowance exact in Lua.
const maxGranted = 1 << 50

// Amend applies a grant or a revocation to advanced counters.
func (s Set) Amend(e *Entry, now int64) {
	for i := range s {
		change := e.ChangeTo(s[i].Window)
		if change == (Change{}) {
			continue
		}
		x := s[i].write()
		x.Grant = min(x.Grant+change.Grant, maxGranted)
		x.Kept = min(x.Kept+change.Kept, maxGranted)
		if x.ThresholdExpires > now {
			x.rebase(max(x.ThresholdBase+change.Grant+change.Kept, 0), s[i].Used(now))
		}
	}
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
