package ratelimit

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"rate-limiting-go/limiter"
)

// decide reaches the request's final decision, holding it as long as its config says.
func (a *access) decide(ctx context.Context) error {
	if a.cfg.DryRun || a.cfg.Throttling == nil {
		return a.takeInTurn(ctx)
	}

	// A request that is tried several times is penalised once, and only if it is refused in the end.
	a.setPenalty(false)
	if err := a.takeInTurn(ctx); err != nil || a.decision.Allowed {
		return err
	}
	if err := a.throttle(ctx); err != nil || a.decision.Allowed || !a.cfg.Penalty {
		return err
	}
	a.setPenalty(true)
	return a.takeInTurn(ctx)
}

func (a *access) setPenalty(on bool) {
	for i := range a.plan.Checks {
		a.plan.Checks[i].Penalty = on
	}
}

// throttle holds a refused request and tries it again, if there is room in its counter's queue.
func (a *access) throttle(ctx context.Context) error {
	t, key := a.cfg.Throttling, a.plan.Checks[a.decision.Tightest().Check].Key
	if !a.queues.join(key, t.QueueLimit) {
		return nil
	}
	defer a.queues.leave(key)
	a.held = true
	for range t.RetryTimes {
		waited, err := a.event.Hold(t.Interval, a.draining)
		if err != nil {
			return err
		}
		if err := a.takeInTurn(ctx); err != nil || a.decision.Allowed || !waited {
			return err
		}
	}
	return nil
}

// takeInTurn takes, and then waits for the request's turn in any leaky bucket.
func (a *access) takeInTurn(ctx context.Context) error {
	if a.cfg.DryRun || !slices.ContainsFunc(a.plan.Checks, queuesRequests) {
		return a.take(ctx)
	}
	// A turn that has been given cannot be handed back, so the place to wait in is found first.
	if !a.queues.reserve() {
		return a.takeWithoutQueue(ctx)
	}
	defer a.queues.release()
	if err := a.take(ctx); err != nil || a.decision.Delay == 0 {
		return err
	}

	a.held = true
	d := &a.decision
	waited, err := a.event.Hold(d.Delay, a.draining)
	if !waited { // letting every queue go at once is the burst that the bucket is there to prevent
		d.Allowed, d.RetryAfter = false, d.Delay
		return err
	}
	d.Now = d.Now.Add(d.Delay)
	for i := range d.Windows {
		d.Windows[i].Reset = max(d.Windows[i].Reset-d.Delay, 0)
	}
	return nil
}

// queuesRequests reports whether the check may delay a request. A limit has one algorithm.
func queuesRequests(c limiter.Check) bool {
	return c.Windows[0].Algorithm == limiter.LeakyBucket
}

// takeWithoutQueue admits the request only if it need not wait.
func (a *access) takeWithoutQueue(ctx context.Context) error {
	planned := slices.Clone(a.plan.Checks)
	defer copy(a.plan.Checks, planned)
	for i, c := range planned {
		if queuesRequests(c) {
			windows := slices.Clone(c.Windows)
			for j := range windows {
				windows[j].Burst = 0
			}
			a.plan.Checks[i].Windows = windows
		}
	}
	return a.take(ctx)
}

// queues bound the requests that a server holds, each of which ties up two connections of Kong's.
type queues struct {
	max  int64
	held atomic.Int64

	mu        sync.Mutex
	throttled map[limiter.Key]int
}

func newQueues(maxHeld int) *queues {
	return &queues{max: int64(maxHeld), throttled: map[limiter.Key]int{}}
}

// reserve takes one of the server's places, if there is one.
func (q *queues) reserve() bool {
	for {
		held := q.held.Load()
		if held >= q.max {
			return false
		}
		if q.held.CompareAndSwap(held, held+1) {
			return true
		}
	}
}

func (q *queues) release() { q.held.Add(-1) }

// join takes one of the server's places and one of limit places for key, if there are both.
func (q *queues) join(key limiter.Key, limit int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.throttled[key] >= limit || !q.reserve() {
		return false
	}
	q.throttled[key]++
	return true
}

func (q *queues) leave(key limiter.Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.throttled[key]--; q.throttled[key] == 0 {
		delete(q.throttled, key)
	}
	q.release()
}
