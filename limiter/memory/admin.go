package memory

import (
	"context"
	"errors"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/internal/table"
)

var _ limiter.Admin = (*Store)(nil)

// ErrFull is returned for a grant or a ban of a new key when the key table has no room for it.
var ErrFull = errors.New("the key table is full")

// manual holds what an operator has done to a key.
type manual struct {
	journal     counter.Journal
	bannedUntil int64 // of a ban that waits for the key's first counter
}

// grantMemory is how long the id of a grant keeps an otherwise idle key in the table.
const grantMemory = limiter.Month

// load is the least [table.Entry.Load] of a key with these advanced counters.
func (m *manual) load(counters counter.Set, now int64) float64 {
	const faint = 1e-15
	switch {
	case m == nil:
		return 0
	case m.bannedUntil > now || counters.HasGrant():
		return table.AtLimit
	case len(m.journal) > 0 && now < m.journal[len(m.journal)-1].At+grantMemory.Milliseconds():
		return faint
	}
	return 0
}

// advanced returns what lookUp does, with its counters advanced, and the time. The caller holds the lock.
func (s *Store) advanced(key limiter.Key) (e *entry, now int64) {
	now = s.now().UnixMilli()
	e = s.lookUp(key)
	e.counters.Advance(now)
	e.counters.Sort()
	return e, now
}

// touch makes sure that an entry is in the table, and returns what an operator has done to it.
func (s *Store) touch(key limiter.Key, e *entry) (*manual, error) {
	stored := e.Cached() || s.keys.Add(key, e, table.Urgent)
	if !stored {
		return nil, ErrFull
	}
	if s.manual[e] == nil {
		s.manual[e] = &manual{}
	}
	return s.manual[e], nil
}

func (e *entry) journal() counter.Journal {
	if m := e.store.manual[e]; m != nil {
		return m.journal
	}
	return nil
}

func (e *entry) bannedUntil() int64 {
	if m := e.store.manual[e]; m != nil && m.bannedUntil > 0 {
		return m.bannedUntil
	}
	return e.counters.BannedUntil()
}

// Usage implements [limiter.Admin].
func (s *Store) Usage(_ context.Context, key limiter.Key) (u limiter.Usage, err error) {
	s.keys.Lock()
	defer s.keys.Unlock()
	e, now := s.advanced(key)
	e.counters.Usage(&u, key, e.bannedUntil(), now)
	u.Grants = e.journal().Grants(e.counters)
	return u, nil
}

// AddGrant implements [limiter.Admin].
func (s *Store) AddGrant(_ context.Context, check limiter.Check, g limiter.Grant) (bool, error) {
	grant, err := counter.NewGrant(&check, g)
	if err != nil {
		return false, err
	}
	s.keys.Lock()
	defer s.keys.Unlock()
	e, now := s.advanced(check.Key)
	grant.At = now
	if known, err := e.journal().Has(&grant); known {
		return false, err
	}
	journal, err := e.journal().With(grant, e.counters)
	if err != nil {
		return false, err
	}
	m, err := s.touch(check.Key, e)
	if err != nil {
		return false, err
	}
	e.openUnchanged(&check, now)
	e.counters.Amend(&grant, now)
	m.journal = journal
	s.resize(e)
	return true, nil
}

// Revoke implements [limiter.Admin].
func (s *Store) Revoke(_ context.Context, key limiter.Key, id string) (int64, error) {
	s.keys.Lock()
	defer s.keys.Unlock()
	e, now := s.advanced(key)
	revocation, isNew, err := e.journal().Revocation(id, e.counters, now)
	if !isNew {
		return 0, err
	}
	e.counters.Amend(&revocation, now)
	s.manual[e].journal = append(s.manual[e].journal, revocation)
	s.resize(e)
	return revocation.Units(), nil
}

// Reset implements [limiter.Admin].
func (s *Store) Reset(_ context.Context, key limiter.Key) (limiter.Decision, error) {
	s.keys.Lock()
	defer s.keys.Unlock()
	e, now := s.advanced(key)
	before := e.counters.Inspect(limiter.Local, now)
	e.counters.Reset()
	e.unban(now)
	return before, nil
}

// Ban implements [limiter.Admin].
func (s *Store) Ban(_ context.Context, key limiter.Key, length time.Duration) (time.Time, error) {
	if err := counter.CheckBan(length); err != nil {
		return time.Time{}, err
	}
	s.keys.Lock()
	defer s.keys.Unlock()
	e, now := s.advanced(key)
	m, err := s.touch(key, e)
	if err != nil {
		return time.Time{}, err
	}
	until := now + length.Milliseconds()
	m.bannedUntil = until
	e.startWaitingBan(now)
	s.resize(e)
	return time.UnixMilli(until), nil
}

// startWaitingBan hands a ban by hand to the key's counters, once there are any.
func (e *entry) startWaitingBan(now int64) {
	if m := e.store.manual[e]; m != nil && m.bannedUntil > 0 && len(e.counters) > 0 {
		e.counters.Ban(now, m.bannedUntil)
		m.bannedUntil = 0
	}
}

// Unban implements [limiter.Admin].
func (s *Store) Unban(_ context.Context, key limiter.Key) (bool, error) {
	s.keys.Lock()
	defer s.keys.Unlock()
	e, now := s.advanced(key)
	was := e.bannedUntil() > now
	e.unban(now)
	return was, nil
}

func (e *entry) unban(now int64) {
	if e.counters.Banned(now) {
		e.counters.Ban(now, 0)
	}
	if m := e.store.manual[e]; m != nil {
		m.bannedUntil = 0
	}
}
