package permits

import (
	"slices"
	"sort"
	"time"
)

// If a lane's queue has not emptied for standingAfter × PriorityWait, new requests wait only
// PriorityWait / standingCut. That is still enough to stay ahead of the lanes below.
const (
	standingAfter = 3
	standingCut   = 20
)

// A Waiter is a request that has asked a [Table] for a permit.
type Waiter struct {
	request   Request
	semaphore *semaphore
	id        string
	arrived   time.Time

	// A waiter is queued when it has found no permit free, and may wait for one.
	queued  chan struct{} // closed then
	timeout *time.Timer   // set then

	decided  bool
	decision Decision
	done     chan struct{} // closed once it is decided
}

// Done is closed once the request has a permit or has been refused.
func (w *Waiter) Done() <-chan struct{} { return w.done }

// Leave returns the decision. A request that is still queued gives up its place, and is refused.
func (w *Waiter) Leave() Decision {
	if w.semaphore == nil {
		return w.decision
	}
	table := w.semaphore.table
	table.mu.Lock()
	defer table.mu.Unlock()
	if !w.decided {
		w.semaphore.refuse(w, Shutdown)
		w.semaphore.advance()
	}
	return w.decision
}

func (w *Waiter) decide(d Decision) {
	w.decided = true
	w.decision = d
	close(w.done)
}

// A queue holds a semaphore's waiters, by priority and then in order of arrival.
type queue struct {
	waiters   []*Waiter
	queued    int // the waiters that have a timeout; the others have not been tried yet
	lanes     [MaxPriority + 1]lane
	exhausted Refusal // the limit that held back the first waiter when it was last tried
}

type lane struct {
	queued int
	since  time.Time // when it last had none
}

func (q *queue) insert(w *Waiter) {
	place := sort.Search(len(q.waiters), func(i int) bool { return q.waiters[i].request.Priority < w.request.Priority })
	q.waiters = slices.Insert(q.waiters, place, w)
}

func (s *semaphore) remove(w *Waiter, d Decision) {
	if w.timeout != nil {
		s.table.opts.Waiting.Release(s.key.Namespace)
	}
	s.removeKeepingPlace(w, d)
}

// removeKeepingPlace decides w, but keeps its place in [Options.Waiting] for another waiter.
func (s *semaphore) removeKeepingPlace(w *Waiter, d Decision) {
	i := slices.Index(s.waiters, w)
	s.waiters = slices.Delete(s.waiters, i, i+1)
	d.Queued = w.timeout != nil
	if d.Queued {
		w.timeout.Stop()
		s.queued--
		s.lanes[w.request.Priority].queued--
	}
	d.Source = s.source()
	w.decide(d)
}

func (s *semaphore) refuse(w *Waiter, why Refusal) { s.remove(w, Decision{Refusal: why}) }

// newcomers returns the waiters that have not been tried yet, and had arrived by the given time.
func (q *queue) newcomers(by time.Time) (found []*Waiter) {
	if len(q.waiters) == q.queued {
		return nil
	}
	for _, w := range q.waiters {
		if w.timeout == nil && !w.arrived.After(by) {
			found = append(found, w)
		}
	}
	return found
}

// queueOrRefuse deals with the newcomers for whom a try at the given time found no permit. Each is queued
// if it may wait, and otherwise refused.
func (s *semaphore) queueOrRefuse(now, tried time.Time) {
	for _, w := range s.newcomers(tried) {
		if left := s.longestWait(w) - now.Sub(w.arrived); left > 0 {
			s.startWait(w, left)
		} else {
			s.refuse(w, s.exhausted)
		}
	}
}

func (s *semaphore) longestWait(w *Waiter) time.Duration {
	r := &w.request
	if l := s.lanes[r.Priority]; l.queued > 0 && w.arrived.Sub(l.since) > standingAfter*r.PriorityWait {
		return max(r.Wait, r.PriorityWait/standingCut)
	}
	return max(r.Wait, r.PriorityWait)
}

// startWait lets w wait for up to d, if it can get a place.
func (s *semaphore) startWait(w *Waiter, d time.Duration) {
	if !s.takePlace(w) {
		s.refuse(w, QueueFull)
		return
	}
	why := s.exhausted
	w.timeout = s.after(d, func() {
		if !w.decided {
			s.refuse(w, why)
			s.advance()
		}
	})
	l := &s.lanes[w.request.Priority]
	if l.queued == 0 {
		l.since = w.arrived
	}
	l.queued++
	s.queued++
	close(w.queued)
}

// takePlace takes a free place in the queue or else, if w outranks the last waiter, that waiter's.
func (s *semaphore) takePlace(w *Waiter) bool {
	if s.queued < s.limits.Queue && s.table.opts.Waiting.TryAcquire(s.key.Namespace) {
		return true
	}
	for _, last := range slices.Backward(s.waiters) {
		if last.request.Priority >= w.request.Priority {
			break
		}
		if last.timeout != nil {
			s.removeKeepingPlace(last, Decision{Refusal: QueueFull})
			return true
		}
	}
	return false
}
