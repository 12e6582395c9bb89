package permits

import (
	"maps"
	"slices"
	"time"
)

const (
	// Redis counts a permit for leaseTime, and its node renews the lease while the request lasts. So
	// the permits of a node that dies are free again within leaseTime.
	leaseTime     = 7 * time.Second
	renewInterval = 3 * time.Second

	// Redis cannot call a node, so one that has waiters asks again: soon while permits are turning
	// over, and less often the longer it has had none.
	minPoll, maxPoll = 2 * time.Millisecond, 50 * time.Millisecond

	retryInterval = 200 * time.Millisecond // while calls fail
	releaseFor    = time.Minute            // how long a release is worth retrying
	maxAcquires   = 128                    // in one call
)

// A remote keeps a semaphore in step with Redis. It has one call pending at a time, which carries all
// that has happened since the last: under load, requests share calls.
//
// After a call fails, nobody knows whether it ran. So the next calls release each permit that it asked
// for and restore each that is held. Redis ignores the failed call if it arrives after those.
type remote struct {
	pending      bool                 // a call is in flight
	down         bool                 // the last call failed
	needsRestore bool                 // Redis may not know of every permit that is held
	releases     map[string]time.Time // permits for Redis to forget, and when to stop trying
	reserved     bool                 // other nodes may be leaving permits for this one's waiters

	calledAt  time.Time
	renewedAt time.Time // every permit that is held has a lease from this time or later
	grantedAt time.Time // or when the queue began
}

func (r *remote) releaseInRedis(id string) {
	if r.releases == nil {
		r.releases = map[string]time.Time{}
	}
	r.releases[id] = time.Now().Add(releaseFor)
}

// sync calls Redis if that is due. Otherwise it returns when it will be, or 0.
func (s *semaphore) sync(now time.Time) time.Duration {
	var due time.Time
	switch {
	case s.pending:
		return 0
	case s.down && (s.table.closed || len(s.held)+len(s.releases)+len(s.waiters) == 0):
		return 0
	case s.down:
		due = s.calledAt.Add(retryInterval)
	case s.needsRestore, len(s.releases) > 0, len(s.waiters) > s.queued, s.reserved && s.queued == 0:
		due = now
	case s.queued > 0:
		due = s.calledAt.Add(min(max(s.calledAt.Sub(s.grantedAt)/8, minPoll), maxPoll))
	case len(s.held) > 0 && !s.table.closed:
		due = s.renewedAt.Add(renewInterval)
	default:
		return 0
	}
	if due.After(now) {
		return due.Sub(now)
	}
	s.call(now)
	return 0
}

func (s *semaphore) call(now time.Time) {
	t := s.table
	x := exchange{Node: t.node, Sequence: t.next(), Concurrent: s.limits.Concurrent, Rate: s.limits.Rate}
	maps.DeleteFunc(s.releases, func(_ string, giveUp time.Time) bool { return giveUp.Before(now) })
	x.Release = slices.Collect(maps.Keys(s.releases))
	var asking []*Waiter
	leasedAt := s.renewedAt
	if !s.down { // or else the call only finds out whether Redis is back
		s.addLeases(&x, now)
		asking = slices.Clone(s.waiters[:min(len(s.waiters), maxAcquires)])
	}
	for _, w := range asking {
		age := now.Sub(w.arrived)
		x.Acquire = append(x.Acquire, claim{
			ID:       w.id,
			Lease:    min(w.request.Hold, leaseTime).Milliseconds(),
			Priority: w.request.Priority,
			Age:      age.Milliseconds(),
			Waits:    s.longestWait(w) > age,
		})
	}
	if s.queued == 0 {
		s.grantedAt = now
	}
	s.pending = true
	s.calledAt = now

	go func() {
		answer, err := t.redis.exchange(s.key, &x)
		t.mu.Lock()
		defer t.mu.Unlock()
		s.pending = false
		if err != nil {
			s.failed(asking, answer.sent)
		} else {
			s.answered(&x, asking, answer, leasedAt)
		}
		s.advance()
	}()
}

// addLeases restores or renews the permits that are held, if either is due.
func (s *semaphore) addLeases(x *exchange, now time.Time) {
	if len(s.held) > 0 && !s.needsRestore && now.Sub(s.renewedAt) < renewInterval {
		return
	}
	var claims []claim
	for _, l := range s.held {
		left := l.expires.Sub(now)
		if !s.table.closed { // or else there will be no renewal
			left = min(left, leaseTime)
		}
		l.inRedis = true
		claims = append(claims, claim{ID: l.id, Lease: left.Milliseconds()})
	}
	if s.needsRestore {
		x.Restore = claims
	} else {
		x.Renew = claims
	}
	s.needsRestore = false
	s.renewedAt = now
}

func (s *semaphore) failed(asking []*Waiter, sent bool) {
	s.down = true
	s.needsRestore = true
	if sent {
		for _, w := range asking {
			s.releaseInRedis(w.id)
		}
	}
}

// answered takes in the answer to x. Before x, the permits that are held had leases from leasedAt.
func (s *semaphore) answered(x *exchange, asking []*Waiter, a answer, leasedAt time.Time) {
	now := time.Now()
	for _, id := range x.Release {
		delete(s.releases, id)
	}
	s.down = false
	lost := !a.known && len(s.held) > len(x.Restore)
	lapsed := len(x.Renew) > 0 && now.Sub(leasedAt) >= leaseTime // as after a pause of this process
	s.needsRestore = s.needsRestore || lost || lapsed
	for _, w := range asking[:a.granted] {
		if w.decided {
			s.releaseInRedis(w.id)
		} else {
			s.grant(w, now)
		}
		s.grantedAt = now
	}
	s.reserved = a.waiting > 0
	if a.granted < len(asking) {
		s.exhausted = a.exhausted
		s.queueOrRefuse(now, s.calledAt)
	}
	s.refuseBacklog(now)
}

// refuseBacklog refuses the newcomers that no call has had room for in time. Nothing else bounds their wait
// when requests come faster than calls to a distant Redis can carry them.
func (s *semaphore) refuseBacklog(now time.Time) {
	for _, w := range s.newcomers(now.Add(-s.table.redis.maxBacklog)) {
		s.refuse(w, QueueFull)
	}
}
