// Package permits bounds the requests that are in flight, in one process or, through Redis, in many.
//
// No permit is set aside for anyone. When none is free, requests may wait, and each one that comes
// back goes to the highest priority that is waiting and then to the longest wait, on whichever node.
// A permit that nobody releases expires. In Redis it is a lease of a few seconds that its node keeps
// renewing, so the permits of a node that dies soon come back.
package permits

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/concurrency/fairshare"
)

// MaxPriority is the highest priority. The lowest is 0.
const MaxPriority = 9

// Limits apply to one key. Those of its latest request are in force.
type Limits struct {
	Concurrent int
	Rate       float64 // permits a second, in bursts of up to a second's worth; 0 for no limit
	Queue      int     // requests that may wait on this node

	// FaultTolerant lets each of Nodes give out an equal share while Redis is unreachable.
	FaultTolerant bool
	Nodes         int
}

// A Request asks for one permit.
type Request struct {
	Key      limiter.Key
	Limits   Limits
	Priority int
	Hold     time.Duration // after which the permit expires
	Wait     time.Duration // for a permit to come free

	// PriorityWait is a longer wait, for riding out a burst. It shrinks once the queue of this
	// priority has not emptied for several times as long, because a standing queue only adds delay.
	PriorityWait time.Duration
}

// A Permit names one request in flight. It is plain data, which another process can release.
type Permit struct {
	Key limiter.Key
	ID  string
}

// A Refusal is why a request got no permit, fit for a metric's label.
type Refusal string

// The refusals.
const (
	Concurrency Refusal = "concurrency"
	Rate        Refusal = "rate"
	QueueFull   Refusal = "queue_full"
	TooManyKeys Refusal = "too_many_keys"
	Shutdown    Refusal = "shutdown"    // its wait was cut short
	Unavailable Refusal = "unavailable" // Redis is, and the limits are not fault-tolerant
)

// A Decision is the answer to a [Request].
type Decision struct {
	Permit  Permit
	Refusal Refusal // empty if Permit was granted
	Queued  bool    // no permit was free at first
	Source  limiter.Source
}

// Options configure a [Table].
type Options struct {
	MaxKeys int               // in use at once, shared between namespaces as a [fairshare.Pool] is
	Waiting *fairshare.Pool   // a place for each request that waits; tables may share one
	Expired func(limiter.Key) // is told of each permit that nobody released; may be nil
}

// A Table gives out permits. It remembers only the keys that are in use, and is safe for concurrent use.
type Table struct {
	opts  Options
	redis *Redis // nil to count in this process alone
	node  string
	keys  *fairshare.Pool // a place for each semaphore

	mu         sync.Mutex
	semaphores map[limiter.Key]*semaphore
	serial     uint64 // numbers permits and calls
	closed     bool
}

// New returns a table that shares its permits through redis or, if that is nil, with nobody.
func New(redis *Redis, opts Options) *Table {
	return &Table{
		opts:       opts,
		redis:      redis,
		node:       rand.Text()[:13],
		keys:       fairshare.New(opts.MaxKeys),
		semaphores: map[limiter.Key]*semaphore{},
	}
}

func (t *Table) next() uint64 {
	t.serial++
	return t.serial
}

// Acquire returns when the request has a permit or has been refused. Once ctx has ended it waits for
// no permit to come free, though it still takes one that is.
func (t *Table) Acquire(ctx context.Context, r Request) Decision {
	w := t.Enter(r)
	select {
	case <-w.Done():
	case <-ctx.Done():
	}
	return w.Leave()
}

// Enter is the first half of [Table.Acquire], for a caller that does the waiting itself. It returns
// when the request has been decided or has a place in the queue. The caller must call [Waiter.Leave].
func (t *Table) Enter(r Request) *Waiter {
	w := &Waiter{request: r, arrived: time.Now(), queued: make(chan struct{}), done: make(chan struct{})}
	t.add(w)
	select {
	case <-w.queued:
	case <-w.done:
	}
	return w
}

func (t *Table) add(w *Waiter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w.semaphore = t.semaphore(w.request.Key)
	if w.semaphore == nil {
		w.decide(Decision{Refusal: TooManyKeys})
		return
	}
	w.id = t.node + strconv.FormatUint(t.next(), 36)
	w.semaphore.limits = w.request.Limits
	w.semaphore.insert(w)
	w.semaphore.advance()
}

// semaphore returns key's semaphore, or nil if it has none and its namespace has no room for one.
func (t *Table) semaphore(key limiter.Key) *semaphore {
	if t.semaphores[key] == nil && t.keys.TryAcquire(key.Namespace) {
		t.semaphores[key] = &semaphore{table: t, key: key, held: map[string]*lease{}}
	}
	return t.semaphores[key]
}

// Release returns a permit after the given time, or at its expiry if that is sooner. It does not wait
// for Redis. It reports false, and does nothing, unless this table gave out the permit and still
// counts it.
func (t *Table) Release(p Permit, after time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.semaphores[p.Key]
	if s == nil || s.held[p.ID] == nil {
		return false
	}
	l := s.held[p.ID]
	s.longest = max(time.Since(l.granted), s.longest-s.longest/100)
	if after > 0 {
		l.released = true
		l.timer.Reset(min(after, time.Until(l.expires)))
	} else {
		s.release(l)
	}
	return true
}

// Revoke removes from Redis a permit that another table gave out, such as that of the process before
// this one. One that is not there is no error.
func (t *Table) Revoke(p Permit) {
	if t.redis == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.semaphore(p.Key); s != nil { // or else its lease runs out
		s.releaseInRedis(p.ID)
		s.advance()
	}
}

// Stats describe one namespace on this node.
type Stats struct {
	InFlight, Waiting int
}

// Stats returns the figures of each namespace that has a key in use.
func (t *Table) Stats() map[string]Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	stats := map[string]Stats{}
	for key, s := range t.semaphores {
		sum := stats[key.Namespace]
		stats[key.Namespace] = Stats{InFlight: sum.InFlight + len(s.held), Waiting: sum.Waiting + s.queued}
	}
	return stats
}

// Busy reports whether any key is in use.
func (t *Table) Busy() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.semaphores) > 0
}

// Close waits until Redis knows of every release, a call fails or ctx ends. Permits that are still out
// stay in Redis, because their requests outlive this process. Nobody may be there to release them, so
// they expire about when such requests are expected to end.
func (t *Table) Close(ctx context.Context) error {
	t.mu.Lock()
	t.closed = true
	for _, s := range t.semaphores {
		s.setFinalLeases()
	}
	t.mu.Unlock()
	for !t.flushed() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(minPoll):
		}
	}
	return nil
}

func (t *Table) flushed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.semaphores {
		if s.pending {
			return false
		}
	}
	return true
}
