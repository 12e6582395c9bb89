package ratelimit

import (
	"sync"
	"sync/atomic"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/concurrency/fairshare"
)

// Queues bound the requests that are held, each of which ties up one or two of Kong's connections.
type Queues struct {
	places *fairshare.Pool
	held   atomic.Int64

	mu        sync.Mutex
	throttled map[limiter.Key]int
}

// NewQueues returns queues with so many places in all. One namespace gets at most half of them.
func NewQueues(size int) *Queues {
	return &Queues{places: fairshare.New(size), throttled: map[limiter.Key]int{}}
}

// Held returns how many places are taken.
func (q *Queues) Held() int64 { return q.held.Load() }

// join finds the request a place to wait in, and reports whether it has one.
func (r *Request) join() bool {
	if q := r.engine.Queues; !r.hold.placed && q.places.TryAcquire(r.Namespace) {
		q.held.Add(1)
		r.hold.placed = true
	}
	return r.hold.placed
}

// joinThrottled is join for the queue of one counter, which has at most limit places.
func (r *Request) joinThrottled(key limiter.Key, limit int) bool {
	q := r.engine.Queues
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.hold.throttledBy == nil && q.throttled[key] < limit && r.join() {
		q.throttled[key]++
		r.hold.throttledBy = &key
	}
	return r.hold.throttledBy != nil
}

func (r *Request) leaveQueue() {
	if !r.hold.placed {
		return
	}
	q := r.engine.Queues
	q.places.Release(r.Namespace)
	q.held.Add(-1)
	if key := r.hold.throttledBy; key != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.throttled[*key]--
		if q.throttled[*key] == 0 {
			delete(q.throttled, *key)
		}
	}
	r.hold.placed = false
	r.hold.throttledBy = nil
}
