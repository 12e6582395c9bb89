package redisconn

import (
	"context"
	"sync"
	"time"
)

// A waiter stands for a call in a queue or a pipeline. The caller may give up and reuse its Call, and then leaves the
// waiter behind.
type waiter struct {
	queue *queue
	call  *Call // under the queue's lock; nil once it has its outcome, or the caller has given up
	work  int
	since time.Time

	passedOver bool // a pipeline has been full without it

	done  chan struct{} // gets a value when the call has its outcome
	timer *time.Timer
}

var waiters = sync.Pool{New: func() any {
	return &waiter{done: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
}}

func newWaiter(q *queue, call *Call, since time.Time) *waiter {
	w := waiters.Get().(*waiter)
	w.queue = q
	w.call = call
	w.work = call.work()
	w.since = since
	w.passedOver = false
	return w
}

// release ends the call, with an error unless err is nil. It needs the queue's lock. The waiter is then its caller's,
// and must be in no queue.
func (w *waiter) release(err *Error) {
	if err != nil {
		w.call.Err = err
	}
	w.call = nil
	w.done <- struct{}{}
}

// await returns when the call has its outcome, which is an error if ctx ends or the deadline passes first.
func (w *waiter) await(ctx context.Context, deadline time.Time) {
	w.timer.Reset(time.Until(deadline))
	select {
	case <-w.done:
		w.timer.Stop()
		w.queue = nil
		waiters.Put(w)
	case <-w.timer.C:
		w.giveUp()
	case <-ctx.Done():
		w.giveUp()
	}
}

func (w *waiter) giveUp() {
	w.queue.mu.Lock()
	defer w.queue.mu.Unlock()
	switch {
	case w.call == nil:
	case w.queue.crowdedOut(w, time.Now()):
		w.release(errBusy)
	default:
		w.release(errTimeout)
	}
}
