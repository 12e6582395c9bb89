package redisconn

import (
	"runtime"
	"sync"
	"time"
)

const (
	// maxPipelines are in flight to one server at once. Calls that arrive meanwhile share the next, so the busier the
	// server, the less each call costs it.
	maxPipelines = 2

	// A pipeline holds about 10 ms of Redis's time at most, which is how long one lane can hold up another.
	maxPipelineCalls = 256
	maxPipelineWork  = 4096

	// After a round trip that was not brisk, a pipeline takes only lightWork. If the next is slow all the same, the
	// fault is not in our own load.
	brisk     = 100 * time.Millisecond
	lightWork = 1024
)

// A queue holds the calls for one server until a sender, a goroutine with one connection, puts them in a pipeline.
type queue struct {
	client *Client
	server string
	breaker

	mu      sync.Mutex
	waiting lanes
	closed  bool

	lastTook   time.Duration // the last round trip
	answeredAt time.Time     // when it ended; zero if it showed that the server is slow

	wake    sync.Cond // an idle sender
	senders int
	idle    int  // senders that wait to be woken
	woken   bool // a sender is on its way to the waiting calls
}

func (c *Client) newQueue(server string) *queue {
	q := &queue{client: c, server: server}
	q.wake.L = &q.mu
	return q
}

// add queues a call whose caller has waited since the given time, or returns why it is bound to fail.
func (q *queue) add(call *Call, since time.Time) *Error {
	if outage := q.outage.Load(); outage != nil {
		return outage
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return errDeparted
	case !q.waiting.full(call.Lane):
	case q.keepsUp(time.Now()):
		return errBusy
	default:
		return errBacklog
	}
	call.waiter = newWaiter(q, call, since)
	q.waiting.push(call.waiter)
	q.wakeSender()
	return nil
}

// keepsUp reports whether the server is answering well, so that a long queue is of our own making.
func (q *queue) keepsUp(now time.Time) bool { return now.Sub(q.answeredAt) <= q.client.maxWait/2 }

// crowdedOut reports whether a call has used up half of its time only because there are too many others.
func (q *queue) crowdedOut(w *waiter, now time.Time) bool {
	return w.passedOver && now.Sub(w.since) > q.client.maxWait/2 && q.keepsUp(now)
}

// wakeSender wakes or starts one sender, unless one is on its way already or all are busy.
func (q *queue) wakeSender() {
	switch {
	case q.woken:
	case q.idle > 0:
		q.woken = true
		q.idle--
		q.wake.Signal()
	case q.senders < q.client.opts.PoolSize:
		q.woken = true
		q.senders++
		q.client.workers.Go(q.send)
	}
}

// close refuses further calls. The senders end when they have sent those that are queued.
func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.idle = 0
	q.wake.Broadcast()
}

// send runs one sender, which sends pipelines until the queue is closed.
func (q *queue) send() {
	p := &pipeline{client: q.client}
	for {
		// Go runs a goroutine that has just been woken before the others that are ready. Those are the rest of the
		// burst, so let them queue their calls first.
		runtime.Gosched()

		q.fill(p)
		if len(p.jobs) > 0 {
			trip := p.run(q.client.maxWait)
			q.judge(p, trip)
			q.finish(p, trip)
		}
		if !q.awaitCalls() {
			return
		}
	}
}

// awaitCalls blocks until calls are queued that no other sender is about to take. It reports false if the queue is
// closed instead.
func (q *queue) awaitCalls() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case !q.waiting.empty() && !q.woken:
		q.woken = true
	case q.closed:
		return false
	default:
		q.idle++
		q.wake.Wait()
	}
	return true
}

// fill moves as many waiting calls to p as it holds.
func (q *queue) fill(p *pipeline) {
	q.mu.Lock()
	defer q.mu.Unlock()
	outage := q.outage.Load()
	budget := maxPipelineWork
	if q.lastTook > brisk {
		budget = lightWork
	}
	for p.work < budget && len(p.jobs) < maxPipelineCalls && !q.waiting.empty() {
		w := q.waiting.pop()
		switch {
		case w.call == nil:
		case outage != nil:
			w.release(outage)
		default:
			p.add(w.call).waiter = w
			w.call.Sent = true
		}
	}
	q.woken = false
	if !q.waiting.empty() {
		q.shed()
		q.wakeSender()
	}
}

// shed fails the calls that have been crowded out. Sending them now would keep Redis busy with calls whose callers are
// about to leave.
func (q *queue) shed() {
	now := time.Now()
	q.waiting.removeIf(func(w *waiter) bool {
		w.passedOver = true
		if w.call != nil && q.crowdedOut(w, now) {
			w.release(errBusy)
			return true
		}
		return w.call == nil
	})
}

// finish hands the outcomes in p to the callers that are still waiting.
func (q *queue) finish(p *pipeline, trip roundTrip) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lastTook = trip.took
	q.answeredAt = time.Now()
	if p.isLight() && trip.took > q.client.maxWait/4 {
		q.answeredAt = time.Time{}
	}
	for _, j := range p.jobs {
		if call := j.waiter.call; call != nil {
			call.Reply = j.reply
			call.Sent = j.mayHaveRun
			j.waiter.release(j.err)
		}
	}
	p.reset()
}
