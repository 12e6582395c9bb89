package counter

import (
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"rate-limiting-go/limiter"
)

// A Ledger is the record of a Calendar counter's periods. A node's view of a key has none: Redis keeps it.
type Ledger struct {
	Name   string   // the client's
	Closed []Period // newest first; one in which nothing was used or granted is left out
}

// A Period is a Calendar window that has ended.
type Period struct {
	// Start is 0 for a period that was counted before its counter had a ledger. Nothing is known of those
	// before it.
	Start, End int64
	Used       int64
	Allowance
	Name string
}

// NameOf returns the part of a check's Name that is stored.
func NameOf(check *limiter.Check) string {
	if len(check.Name) <= limiter.MaxName {
		return check.Name
	}
	end := limiter.MaxName
	for end > 0 && !utf8.RuneStart(check.Name[end]) {
		end--
	}
	return check.Name[:end]
}

// ResumeLedger gives a restored counter the ledger that Redis stores. That was last written in the period with
// the given start, covered and kept; start is 0 if there is no ledger yet. Release 0.2.0 keeps none, so
// the counter may have turned or been charged since.
func (c *Counter) ResumeLedger(l *Ledger, start, covered, kept int64) {
	x := c.write()
	x.ledger = l
	if start >= c.At {
		x.Covered = min(covered, c.Count)
		x.Kept = kept
		if len(l.Closed) > 0 && l.Closed[0].End == c.At || c.Previous > 0 {
			c.amendPrevious()
		}
		return
	}
	if c.At-start > c.millis()*8/5 { // more than the one period, of up to one and a half Sizes
		start = 0
		covered = 0
	}
	allowance := Allowance{Limit: c.Limit, Covered: covered, Grant: x.PreviousGrant, Kept: kept}
	l.add(Period{Start: start, End: c.At, Used: c.Previous, Allowance: allowance, Name: l.Name})
	x.Kept = allowance.next(c.Previous).Kept
}

// PreviousKept returns the kept grants that the period before the current one had on hand.
func (c *Counter) PreviousKept() int64 {
	if l := c.read().ledger; l != nil && len(l.Closed) > 0 && l.Closed[0].End == c.At {
		return l.Closed[0].Kept
	}
	return c.read().Kept
}

// KeepLedgers gives each Calendar counter of an opened check a ledger, if it has none. A ledger takes the
// check's name if it has none either, or if rename is set.
func (s Set) KeepLedgers(check *limiter.Check, rename bool) {
	name := NameOf(check)
	for _, w := range check.Windows {
		if w.Algorithm != limiter.Calendar {
			continue
		}
		x := s.find(w).write()
		if x.ledger == nil {
			x.ledger = &Ledger{}
			s.find(w).adoptPrevious()
		}
		if name != "" && name != x.ledger.Name && (rename || x.ledger.Name == "") {
			x.ledger.Name = strings.Clone(name)
		}
	}
}

// adoptPrevious enters a previous period that was counted before the counter had a ledger.
func (c *Counter) adoptPrevious() {
	if c.Previous > 0 {
		c.ResumeLedger(c.extra.ledger, 0, 0, 0)
	}
}

// closePeriod enters the current window in the ledger, and carries over what is left of the kept grants.
func (c *Counter) closePeriod() {
	x := c.extra
	if x == nil {
		return
	}
	allowance := c.Allowance()
	if x.ledger != nil && c.Count+x.Grant > 0 {
		x.ledger.add(Period{Start: c.At, End: c.end(), Used: c.Count, Allowance: allowance, Name: x.ledger.Name})
	}
	x.Kept = allowance.next(c.Count).Kept
	x.Covered = 0
}

// amendPrevious enters a late change to the previous period's count. That period spends kept grants before
// the current one does.
func (c *Counter) amendPrevious() {
	x := c.read()
	if x.ledger == nil {
		return
	}
	if len(x.ledger.Closed) == 0 || x.ledger.Closed[0].End != c.At {
		start, _ := c.bounds(c.At - 1)
		allowance := Allowance{Limit: c.Limit, Kept: x.Kept}
		x.ledger.add(Period{Start: start, End: c.At, Allowance: allowance, Name: x.ledger.Name})
	}
	p := &x.ledger.Closed[0]
	x.Kept = max(x.Kept+p.keptSpent(p.Used)-p.keptSpent(c.Previous), 0)
	p.Used = c.Previous
}

func (l *Ledger) add(p Period) {
	if cap(l.Closed) == 1 { // a client that has come back is likely to stay
		l.Closed = append(make([]Period, 0, limiter.MaxHistory), l.Closed...)
	}
	l.Closed = slices.Insert(l.Closed[:min(len(l.Closed), limiter.MaxHistory-1)], 0, p)
}

func (l *Ledger) bytes() int {
	if l == nil {
		return 0
	}
	return int(unsafe.Sizeof(*l)) + len(l.Name) + cap(l.Closed)*int(unsafe.Sizeof(Period{}))
}

// remembers reports whether an advanced counter has a closed period that should stay readable.
func (c *Counter) remembers() bool {
	l := c.read().ledger
	if l == nil || len(l.Closed) == 0 {
		return c.Algorithm == limiter.Calendar && c.Previous > 0
	}
	return l.Closed[0].End > c.historyStart()
}

// historyStart returns the start of the oldest period that a ledger is sure to hold.
func (c *Counter) historyStart() int64 {
	start, _ := c.bounds(c.At - limiter.MaxHistory*c.millis() + c.millis()/4)
	return start
}

// A Sighting is a Calendar counter as Redis once reported it. A node keeps its latest and sends it back with
// each call, so that Redis can tell if it has lost writes since, and put them back.
type Sighting struct {
	Stamp   int64 // names the counter's last write; 0 if there has been none
	Revised int64 // names the last write that changed the key's [Journal]

	Start, Count, Previous int64 // as in State
	Limit, Covered, Kept   int64 // of the current period

	// The allowance of the previous period. PreviousLimit is -1 if that has no record.
	PreviousLimit, PreviousCovered, PreviousKept int64
}
