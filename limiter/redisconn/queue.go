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

	// A pipeline holds about 10 ms of Redis's time at most. So a slow round trip is never the fault of our own load.
	maxPipelineCalls = 256
	maxPipelineWork  = 4096
)

// A queue holds the calls for one server until a sender, a goroutine with one connection, puts them in a pipeline.
type queue struct {
	client *Client
	server string
	breaker

	mu      sync.Mutex
	waiting lanes
	quickAt time.Time // when the last round trip ended, if it was quick
	closed  bool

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

// spareTime is the part of a caller's wait that is kept for the round trip.
func (q *queue) spareTime() time.Duration { return q.client.maxWait / 4 }

// keepsUp reports whether the server is answering quickly, so that a long queue is of our own making.
func (q *queue) keepsUp(now time.Time) bool { return now.Sub(q.quickAt) <= q.spareTime() }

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
	for work := 0; work < maxPipelineWork && len(p.jobs) < maxPipelineCalls && !q.waiting.empty(); {
		w := q.waiting.pop()
		switch {
		case w.call == nil:
		case outage != nil:
			w.release(outage)
		default:
			p.add(w.call).waiter = w
			w.call.Sent = true
			work += w.work
		}
	}
	q.woken = false
	if !q.waiting.empty() {
		q.shed()
		q.wakeSender()
	}
}

// shed fails the calls that are about to run out of time only because there are too many. Otherwise they would
// time out, which their callers would take for an outage.
func (q *queue) shed() {
	now := time.Now()
	if !q.keepsUp(now) {
		return
	}
	tooEarly := now.Add(q.spareTime() - q.client.maxWait)
	q.waiting.removeIf(func(w *waiter) bool {
		if w.call != nil && w.since.Before(tooEarly) {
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
	q.quickAt = time.Time{}
	if trip.took <= q.spareTime() {
		q.quickAt = time.Now()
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
