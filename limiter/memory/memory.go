// Package memory counts requests within one process.
//
// It is exact, and never fails. Its counts end with the process, and several processes each admit
// the whole limit; to share a limit, use package fleet. When the key table is full of keys that
// cannot be evicted, the new keys of a limit share one counter.
package memory

import (
	"context"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/keytable"
)

// Options configure a Store.
type Options struct {
	Keys *keytable.Table  // by default a table of its own
	Now  func() time.Time // by default time.Now
}

// A Store is a [limiter.Store]. A decision on a key that it knows allocates nothing.
type Store struct {
	now     func() time.Time
	keys    keytable.Space[*entry]
	entries []*entry // of the decision in hand
}

type entry struct {
	store    *Store
	counters limiter.Counters
}

func (e *entry) Load() float64 { return e.counters.Load(e.store.now().UnixMilli()) }

// New returns an empty store.
func New(opts Options) *Store {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	return &Store{now: opts.Now, keys: keytable.NewSpace[*entry](opts.Keys)}
}

// Take implements [limiter.Store].
func (s *Store) Take(_ context.Context, checks []limiter.Check, d *limiter.Decision) error {
	s.keys.Lock()
	defer s.keys.Unlock()
	now := s.now().UnixMilli()

	allowed := true
	s.entries = s.entries[:0]
	for i := range checks {
		e := s.entry(checks[i].Key)
		e.counters.Open(checks[i].Windows, now)
		allowed = allowed && e.counters.Fits(&checks[i], now)
		s.entries = append(s.entries, e)
	}

	d.Begin(allowed, limiter.Local, now)
	for i, e := range s.entries {
		e.counters.Conclude(&checks[i], now, allowed)
		e.counters.Describe(d, i, &checks[i], now)
	}
	return nil
}

func (s *Store) entry(key limiter.Key) *entry {
	e, ok := s.keys.Get(key)
	if ok {
		return e
	}
	if e = (&entry{store: s}); !s.keys.Add(key, e) {
		return s.keys.Overflow(key, e)
	}
	return e
}
