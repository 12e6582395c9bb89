package redisconn

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	firstBackoff = 25 * time.Millisecond
	maxBackoff   = 2 * time.Second

	// A server that fails again within this time of recovering goes on with its back-off, so that
	// one that flaps costs few waits and few log lines.
	provenAfter = 5 * time.Second

	// slowLimit slow round trips in a row are an outage. It is more than maxPipelines, because one
	// pause of this process makes every pipeline in flight look slow.
	slowLimit = maxPipelines + 1

	// While calls keep failing with an error that may or may not be their own, the server is probed
	// this often.
	doubtInterval = time.Second
)

// A breaker opens when a server fails or is slow. Calls then fail at once, and a probe in the
// background, never a caller, finds out when the server is back.
type breaker struct {
	outage      atomic.Pointer[Error]     // nil while closed
	recoveredAt atomic.Pointer[time.Time] // nil before the first outage
	clearedAt   atomic.Pointer[time.Time] // when a probe last showed that an error was the call's own
	slow        atomic.Int32              // round trips in a row
	backoff     time.Duration             // owned by the one recovery that runs at a time
}

// probeScript writes, because a server that is read-only or out of memory still answers PING.
var probeScript = NewScript("probe", `
redis.call('HSET', KEYS[1], 'probe', '')
redis.call('PEXPIRE', KEYS[1], 1000)
return ''`)

// isAfter reports whether the time in at is set and later than t.
func isAfter(at *atomic.Pointer[time.Time], t time.Time) bool {
	happened := at.Load()
	return happened != nil && happened.After(t)
}

// judge opens the breaker if the pipeline's outcome shows that the server is failing or slow.
func (q *queue) judge(p *pipeline, trip roundTrip) {
	for _, j := range p.jobs {
		if j.err == nil || j.err.scope == scopeCall {
			continue
		}
		key := j.keys[0]
		server := q.queueAtFault(key)
		if j.err.scope == scopeUnknown {
			j.err = server.resolve(j.err, key)
		}
		if j.err.Outage() {
			server.open(j.err, key, trip.sentAt)
		}
	}
	switch {
	case trip.took <= q.client.opts.SlowAfter():
		q.slow.Store(0)
	case trip.connected, !p.isLight(): // it may have been the handshake, or our own load
	default:
		inARow := q.slow.Add(1)
		if inARow >= slowLimit {
			q.open(q.client.tooSlow(trip), p.jobs[0].keys[0], trip.sentAt)
		}
	}
}

// queueAtFault returns the queue that a failed call counts against. A Cluster's first calls all take the
// main queue, and one bad shard among them must not shut out the keys of the others.
func (q *queue) queueAtFault(key string) *queue {
	if q == q.client.main {
		return q.client.route(key)
	}
	return q
}

// resolve settles whose fault an error reply is: the server's if it refuses a probe too, and
// otherwise the call's.
func (q *queue) resolve(err *Error, key string) *Error {
	scope := scopeCall
	if q.outage.Load() != nil {
		scope = scopeServer
	} else if !isAfter(&q.clearedAt, time.Now().Add(-doubtInterval)) {
		if _, failure := q.client.probe(key); failure != nil {
			scope = scopeServer
		} else {
			q.clearedAt.Store(new(time.Now()))
		}
	}
	return &Error{Cause: err.Cause, Err: err.Err, scope: scope}
}

// open opens the breaker after a call about key has failed, unless the call was a straggler from an
// outage that is over.
func (q *queue) open(err *Error, key string, sentAt time.Time) {
	if q.client.ctx.Err() != nil || isAfter(&q.recoveredAt, sentAt) {
		return
	}
	isFirst := q.outage.CompareAndSwap(nil, err)
	if isFirst {
		q.client.observer.Changed(q.server, err)
		q.client.workers.Go(func() { q.awaitRecovery(key) })
	}
}

// awaitRecovery closes the breaker once key's server is healthy. It goes by a key and not by an
// address, so it follows a failover to the new primary.
func (q *queue) awaitRecovery(key string) {
	c := q.client
	if !isAfter(&q.recoveredAt, time.Now().Add(-provenAfter)) {
		q.backoff = 0
	}
	for {
		q.backoff = min(max(2*q.backoff, firstBackoff), maxBackoff)
		if c.cluster != nil {
			c.cluster.ReloadState(c.ctx)
		}
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(q.backoff/2 + rand.N(q.backoff/2)):
		}

		err := c.checkHealth(key)
		switch {
		case c.ctx.Err() != nil:
			return
		case err == nil, c.route(key) != q: // or the key has another server now, with its own breaker
			q.slow.Store(0)
			q.recoveredAt.Store(new(time.Now()))
			c.observer.Changed(q.server, nil)
			q.outage.Store(nil)
			return
		case err.Cause != q.outage.Load().Cause:
			q.outage.Store(err)
			c.observer.Changed(q.server, err)
		}
	}
}

// checkHealth returns nil if key's server answers several probes in a row, and quickly.
func (c *Client) checkHealth(key string) *Error {
	for i := range slowLimit {
		trip, err := c.probe(key)
		if err != nil {
			return err
		}
		if i > 0 && trip.took > c.opts.SlowAfter() { // the first may have had to connect
			return c.tooSlow(trip)
		}
	}
	return nil
}

// probe writes to the server that holds key. It returns an error only if the fault is the server's.
func (c *Client) probe(key string) (roundTrip, *Error) {
	p := &pipeline{client: c}
	j := p.add(&Call{Script: probeScript, Keys: []string{key + ":probe"}})
	trip := p.run(c.opts.ConnectTimeout + c.maxWait)
	if j.err == nil || j.err.scope == scopeCall {
		return trip, nil
	}
	return trip, &Error{Cause: j.err.Cause, Err: j.err.Err}
}

func (c *Client) tooSlow(trip roundTrip) *Error {
	const format = "replies take %v, and more than %v counts as an outage; raise redis.timeout if that is normal here"
	return &Error{Cause: CauseSlow, Err: fmt.Errorf(format, trip.took.Round(time.Millisecond), c.opts.SlowAfter())}
}
