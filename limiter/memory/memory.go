// Package memory counts requests within one process.
//
// It is exact, and fails only for an invalid check. Its counts end with the process, and several
// processes each admit the whole limit; to share a limit, use package redisstore. When the key table
// is full of keys that cannot be evicted, the new keys of a limit share one counter.
package memory

import (
	"context"
	"time"
	"unsafe"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/internal/table"
	"rate-limiting-go/limiter/keytable"
)

// Options configure a Store.
type Options struct {
	Keys *keytable.Table  // by default a table of its own
	Now  func() time.Time // by default time.Now

	// History makes every Calendar window keep its closed periods and its client's name, for Usage. A key then
	// takes about 500 bytes, and 1,500 from its third period on. Without it, only keys that an operator has touched do.
	History bool

	// OnEvent, if set, hears of each threshold and ban. It is called with the key table locked, so it must
	// be quick and use no store.
	OnEvent func(limiter.Event)
}

// A Store is a [limiter.Store] and a [limiter.Admin]. A decision on a key that it knows allocates nothing.
type Store struct {
	now     func() time.Time
	onEvent func(limiter.Event)
	history bool
	keys    table.Space[*entry]
	manual  map[*entry]*manual // for the few keys that an operator has touched
	parts   []part             // of the decision in hand
}

type entry struct {
	table.Header
	store    *Store
	counters counter.Set
}

// Load implements [table.Entry].
func (e *entry) Load() float64 {
	now := e.store.now().UnixMilli()
	load := e.counters.Load(now)
	return max(load, e.store.manual[e].load(e.counters, now))
}

// Evicted implements [table.Entry].
func (e *entry) Evicted() { delete(e.store.manual, e) }

// A part is the entry of one check, and whether the check has room.
type part struct {
	*entry
	fits bool
}

// New returns an empty store.
func New(opts Options) *Store {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	return &Store{
		now:     opts.Now,
		onEvent: opts.OnEvent,
		history: opts.History,
		keys:    table.NewSpace[*entry]((*table.Table)(opts.Keys)),
		manual:  map[*entry]*manual{},
	}
}

// Take implements [limiter.Store].
func (s *Store) Take(_ context.Context, checks []limiter.Check, d *limiter.Decision) error {
	if err := counter.Validate(checks); err != nil {
		return err
	}
	s.keys.Lock()
	defer s.keys.Unlock()
	now := s.now().UnixMilli()

	allowed := true
	s.parts = s.parts[:0]
	for i := range checks {
		check := &checks[i]
		e := s.entry(check.Key)
		e.open(check, now)
		fits := e.counters.Fits(check, now)
		allowed = allowed && (fits || check.DryRun)
		s.parts = append(s.parts, part{entry: e, fits: fits})
	}

	counter.Begin(d, allowed, limiter.Local, now)
	for i, p := range s.parts {
		check := &checks[i]
		result := p.counters.Conclude(check, now, p.fits, allowed)
		if len(check.NotifyAt) > 0 {
			result.Threshold = p.counters.TakeThreshold(check, now, result.Units)
		}
		p.counters.Describe(d, i, check, now, result)
		p.counters.Announce(s.onEvent, check, now, result)
		s.resize(p.entry)
	}
	return nil
}

// Peek implements [limiter.Store].
func (s *Store) Peek(_ context.Context, checks []limiter.Check, d *limiter.Decision) error {
	if err := counter.Validate(checks); err != nil {
		return err
	}
	s.keys.Lock()
	defer s.keys.Unlock()
	now := s.now().UnixMilli()

	counter.Begin(d, false, limiter.Local, now)
	for i := range checks {
		e := s.lookUp(checks[i].Key)
		scratch := e.counters.Clone()
		scratch.Open(&checks[i], now)
		scratch.Ban(now, e.bannedUntil())
		scratch.Describe(d, i, &checks[i], now, counter.Result{})
	}
	d.Allowed = d.RetryAfter == 0
	return nil
}

// Adjust implements [limiter.Store].
func (s *Store) Adjust(check limiter.Check, at time.Time, units int64) error {
	units, err := counter.Adjustment(&check, units)
	if units == 0 {
		return err
	}
	s.keys.Lock()
	defer s.keys.Unlock()
	now := s.now().UnixMilli()

	e := s.entry(check.Key)
	e.openUnchanged(&check, now)
	e.counters.Adjust(&check, at.UnixMilli(), units, now)
	if counter.MayBan(&check, units) {
		started := e.counters.BanIfSpent(&check, now)
		e.counters.Announce(s.onEvent, &check, now, counter.Result{BanStarted: started})
	}
	s.resize(e)
	return nil
}

// entry returns key's entry, which it makes if need be.
func (s *Store) entry(key limiter.Key) *entry {
	if e, ok := s.keys.Get(key); ok {
		return e
	}
	e := &entry{store: s}
	added := s.keys.Add(key, e, table.Usual)
	if !added {
		return s.keys.Overflow(key, e)
	}
	return e
}

// open readies the entry for a request.
func (e *entry) open(check *limiter.Check, now int64) {
	changed := e.counters.Open(check, now)
	if e.keepsLedgers() {
		e.counters.KeepLedgers(check, true)
	}
	if changed {
		e.startWaitingBan(now)
	}
}

// openUnchanged is open for an adjustment or a grant, which leave a counter's settings alone.
func (e *entry) openUnchanged(check *limiter.Check, now int64) {
	e.counters.OpenUnchanged(check, now)
	if e.keepsLedgers() {
		e.counters.KeepLedgers(check, false)
	}
	e.startWaitingBan(now)
}

func (e *entry) keepsLedgers() bool { return e.store.history || e.store.manual[e] != nil }

// lookUp returns key's entry, or an empty one that is not in the table.
func (s *Store) lookUp(key limiter.Key) *entry {
	if e, ok := s.keys.Get(key); ok {
		return e
	}
	return &entry{store: s}
}

func (s *Store) resize(e *entry) {
	bytes := int(unsafe.Sizeof(*e)) + e.counters.Bytes()
	if m := s.manual[e]; m != nil {
		bytes += int(unsafe.Sizeof(*m)) + m.journal.Bytes()
	}
	s.keys.Resize(&e.Header, bytes, table.Usual)
}
