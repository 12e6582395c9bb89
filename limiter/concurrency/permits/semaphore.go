package permits

import (
	"math"
	"time"

	"rate-limiting-go/limiter"
)

// A semaphore is this node's state of one key. The table's lock guards it. Whatever changes it calls
// advance afterwards, which grants permits, calls Redis and sets the timer.
type semaphore struct {
	table  *Table
	key    limiter.Key
	limits Limits
	held   map[string]*lease
	timer  *time.Timer

	longest time.Duration // the longest that a permit was out; each release lowers it by 1%

	// spent is the part of the rate's burst that was used up at spentAt. It drains at the rate.
	spent   float64
	spentAt time.Time

	queue
	remote
}

// A lease is a permit that is out.
type lease struct {
	id       string
	granted  time.Time
	expires  time.Time // by the request's Hold
	timer    *time.Timer
	released bool // and the timer is set to when that takes effect
	inRedis  bool // or may be
}

// advance decides what can be decided, and then sets the timer or retires the semaphore.
func (s *semaphore) advance() {
	now := time.Now()
	var next time.Duration
	if s.table.redis == nil || s.down {
		next = s.decideLocally(now)
	}
	if s.table.redis != nil {
		next = sooner(next, s.sync(now))
	}

	if s.timer != nil {
		s.timer.Stop()
	}
	switch {
	case next > 0:
		s.timer = s.after(next, s.advance)
	case len(s.held) == 0 && len(s.waiters) == 0 && !s.pending && s.table.semaphores[s.key] == s:
		delete(s.table.semaphores, s.key)
		s.table.keys.Release(s.key.Namespace)
	}
}

// sooner returns the shorter of two delays, where 0 is never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// after runs f under the table's lock. Stopping the timer may come too late to prevent that.
func (s *semaphore) after(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() {
		s.table.mu.Lock()
		defer s.table.mu.Unlock()
		f()
	})
}

// decideLocally serves the queue without Redis. It returns when time alone will change something.
func (s *semaphore) decideLocally(now time.Time) time.Duration {
	concurrent, rate := s.limits.Concurrent, s.limits.Rate
	if s.down {
		for !s.limits.FaultTolerant && len(s.waiters) > 0 {
			s.refuse(s.waiters[0], Unavailable)
		}
		nodes := max(s.limits.Nodes, 1)
		concurrent = max(concurrent/nodes, 1)
		rate /= float64(nodes)
	}
	s.spent = max(s.spent-rate*now.Sub(s.spentAt).Seconds(), 0)
	s.spentAt = now
	excess := func() float64 { return s.spent + 1 - max(rate, 1) }

	s.exhausted = ""
	for len(s.waiters) > 0 && s.exhausted == "" {
		switch {
		case len(s.held) >= concurrent:
			s.exhausted = Concurrency
		case rate > 0 && excess() > 0:
			s.exhausted = Rate
		default:
			s.grant(s.waiters[0], now)
			s.spent++
		}
	}
	s.queueOrRefuse(now, now)

	if rate == 0 {
		s.spent = 0
		return 0
	}
	toDrain := s.spent // before the semaphore can be forgotten
	if s.exhausted == Rate && len(s.waiters) > 0 {
		toDrain = excess()
	}
	return time.Duration(math.Ceil(toDrain / rate * float64(time.Second)))
}

func (s *semaphore) source() limiter.Source {
	switch {
	case s.table.redis == nil:
		return limiter.Local
	case s.down:
		return limiter.Fallback
	}
	return limiter.Remote
}

func (s *semaphore) grant(w *Waiter, now time.Time) {
	l := &lease{id: w.id, granted: now, expires: now.Add(w.request.Hold), inRedis: s.source() == limiter.Remote}
	l.timer = s.after(w.request.Hold, func() {
		if s.held[l.id] != l {
			return
		}
		if !l.released && s.table.opts.Expired != nil {
			s.table.opts.Expired(s.key)
		}
		s.release(l)
	})
	s.held[l.id] = l
	if s.down { // a call that failed may have granted it too
		_, l.inRedis = s.releases[l.id]
		delete(s.releases, l.id)
	}
	s.remove(w, Decision{Permit: Permit{Key: s.key, ID: l.id}})
}

// setFinalLeases gives each permit that is out one last lease: twice as long as requests have taken so
// far or, if none has ended yet, at least the usual time.
func (s *semaphore) setFinalLeases() {
	usual := leaseTime
	if s.longest > 0 {
		usual = max(2*s.longest, time.Second)
	}
	for _, l := range s.held {
		if left := max(usual, 2*time.Since(l.granted)); left < time.Until(l.expires) {
			l.expires = time.Now().Add(left)
		}
	}
	s.needsRestore = true
	s.advance()
}

func (s *semaphore) release(l *lease) {
	l.timer.Stop()
	delete(s.held, l.id)
	if l.inRedis {
		s.releaseInRedis(l.id)
	}
	s.advance()
}
