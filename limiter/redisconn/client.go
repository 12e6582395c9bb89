// Package redisconn runs Lua scripts on Redis for callers that cannot afford to wait.
//
// It reaches a single server, a Sentinel group, a Cluster or a proxy. Concurrent calls share pipelines, and those
// of a batch script share its runs. A caller's whole wait is bounded, and each server has a circuit breaker, so that
// in an outage only the first calls wait at all. A slow server counts as an outage. A script's own error does not: it
// fails that call alone. Nor does a long queue: lanes share the server fairly, and the calls that a lane has too many
// of fail with [CauseBusy].
//
// A call may run more than once, or after its caller has given up: scripts must be idempotent.
package redisconn

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// An Observer is told what a client does. Its methods must be quick and safe for concurrent use.
type Observer interface {
	// Called is told that n calls of a script were sent to Redis.
	Called(script string, n int)

	// RoundTrip is told how long each pipeline took.
	RoundTrip(time.Duration)

	// Failed is told of each call that ends in an error, sent or not.
	Failed(script string, err *Error)

	// Changed is told when a server becomes unusable, when the cause changes, and, with nil, when
	// it is usable again.
	Changed(server string, err *Error)
}

// A Client is a connection to one Redis deployment. It is safe for concurrent use.
type Client struct {
	opts     Options
	maxWait  time.Duration
	redis    redis.UniversalClient
	cluster  *redis.ClusterClient // nil for other topologies
	observer Observer
	dials    atomic.Int64           // connections begun so far
	next     atomic.Pointer[Client] // see HandOver

	reconnects atomic.Int64 // see Reconnects
	generation atomic.Int64 // see retireConnections
	batchByTag atomic.Bool  // the keys of a command must have one hash tag

	ctx     context.Context // ends when the client is closed
	cancel  context.CancelFunc
	workers sync.WaitGroup

	main   *queue // serves everything but a Cluster whose layout is known
	mu     sync.RWMutex
	shards map[string]*queue // by the primary's address
}

// New returns a client, which connects on first use. The observer may be nil. The caller closes it.
func New(opts Options, observer Observer) *Client {
	if observer == nil {
		observer = unobserved{}
	}
	c := &Client{opts: opts.withDefaults(), maxWait: opts.MaxWait(), observer: observer}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.batchByTag.Store(opts.Sharded())
	c.main = c.newQueue(opts.String())
	c.redis = c.connect()
	c.cluster, _ = c.redis.(*redis.ClusterClient)
	return c
}

// Options returns the client's options, with defaults applied.
func (c *Client) Options() Options { return c.opts }

// Redis returns the underlying client, for tools. Its commands bypass the pipelines and breakers.
func (c *Client) Redis() redis.UniversalClient { return c.redis }

// Reconnects returns a number that grows whenever a server may have restarted or been replaced: when it has lost a
// script, a connection has broken, or a call has otherwise failed through its fault.
func (c *Client) Reconnects() int64 { return c.reconnects.Load() }

// Close fails the calls that are waiting, and disconnects.
func (c *Client) Close() error {
	c.cancel()
	c.main.close()
	c.setPrimaries(nil)
	err := c.redis.Close()
	c.workers.Wait()
	return err
}

// While a Cluster moves a slot, a script cannot run if only some of its keys have arrived. That is
// usually over in milliseconds, so such a call is tried again, after pauses that double.
const (
	firstReshardingPause = 2 * time.Millisecond
	lastReshardingPause  = 128 * time.Millisecond
)

// HandOver makes later calls go through next, a client of the same deployment. It lets work that is
// stuck behind an outdated password finish.
func (c *Client) HandOver(next *Client) { c.next.Store(next) }

// Do runs the calls, in no set order, and fills in their outcomes. It returns within
// [Options.MaxWait], or when ctx ends. The caller may then reuse the calls and their slices.
func (c *Client) Do(ctx context.Context, calls ...*Call) {
	if next := c.next.Load(); next != nil {
		next.Do(ctx, calls...)
		return
	}
	for _, call := range calls {
		call.Sent = false
	}
	start := time.Now()
	deadline := start.Add(c.maxWait)
	moving := c.attempt(ctx, start, calls)
	for pause := firstReshardingPause; len(moving) > 0; pause *= 2 {
		if pause > min(lastReshardingPause, time.Until(deadline)/2) {
			break
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		moving = c.attempt(ctx, start, moving)
	}
	for _, call := range calls {
		if err, failed := errors.AsType[*Error](call.Err); failed {
			c.observer.Failed(call.Script.name, err)
		}
	}
}

// attempt queues each call for its server and waits for them. It returns those whose keys are moving.
func (c *Client) attempt(ctx context.Context, start time.Time, calls []*Call) (moving []*Call) {
	for _, call := range calls {
		call.Reply = ""
		call.Err = nil
		err := c.enqueue(ctx, start, call)
		if err != nil {
			call.Err = err
		}
	}
	for _, call := range calls {
		if call.waiter != nil {
			call.waiter.await(ctx, start.Add(c.maxWait))
			call.waiter = nil
		}
		if err, failed := errors.AsType[*Error](call.Err); failed && err.Cause == CauseResharding {
			moving = append(moving, call)
		}
	}
	return moving
}

func (c *Client) enqueue(ctx context.Context, start time.Time, call *Call) *Error {
	switch {
	case c.ctx.Err() != nil:
		return errClosed
	case ctx.Err() != nil:
		return errTimeout
	}
	return c.route(call.Keys[0]).add(call, cmp.Or(call.Since, start))
}

type unobserved struct{}

func (unobserved) Called(string, int)      {}
func (unobserved) RoundTrip(time.Duration) {}
func (unobserved) Failed(string, *Error)   {}
func (unobserved) Changed(string, *Error)  {}
