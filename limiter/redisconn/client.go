// Package redisconn runs Lua scripts on Redis for callers that cannot afford to wait.
//
// It reaches a single server, a Sentinel group, a Cluster or a proxy. Concurrent calls share
// pipelines. A caller's whole wait is bounded, and each server has a circuit breaker, so that in an
// outage only the first calls wait at all.
//
// A call may run more than once, or after its caller has given up: scripts must be idempotent.
package redisconn

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Script is Lua that returns a string.
type Script struct {
	name, source, sha string
}

// NewScript returns a script that an [Observer] knows by the given name.
func NewScript(name, source string) *Script {
	sum := sha1.Sum([]byte(source))
	return &Script{name, source, hex.EncodeToString(sum[:])}
}

// A Call is one run of a script, and its outcome.
type Call struct {
	Script *Script
	Keys   []string // at least one, with a hash tag; all with the same if the client is Sharded
	Args   []string

	Reply string
	Err   error // an *Error
	Sent  bool  // with Err: the script may have run, or may yet
}

// An Observer is told what a client does. Its methods must be quick and safe for concurrent use.
type Observer interface {
	// Called is told of each script call that is sent to Redis.
	Called(script string)

	// RoundTrip is told how long each pipeline took.
	RoundTrip(time.Duration)

	// Failed is told of each call that ends in an error, sent or not.
	Failed(Cause)

	// Changed is told when a server becomes unusable, when the cause changes, and, with nil, when
	// it is usable again.
	Changed(server string, err *Error)
}

// A Client is a connection to one Redis deployment. It is safe for concurrent use.
type Client struct {
	opts     Options
	redis    redis.UniversalClient
	cluster  *redis.ClusterClient // nil for other topologies
	observer Observer
	next     atomic.Pointer[Client] // see HandOver

	ctx     context.Context // of the lanes
	cancel  context.CancelFunc
	workers sync.WaitGroup

	main   *lane // serves everything but a Cluster whose layout is known
	mu     sync.Mutex
	shards map[string]*lane // by the primary's address
}

// New returns a client, which connects on first use. The observer may be nil. The caller closes it.
func New(opts Options, observer Observer) *Client {
	if observer == nil {
		observer = unobserved{}
	}
	c := &Client{opts: opts.withDefaults(), observer: observer, shards: map[string]*lane{}}
	c.redis = c.opts.connect()
	c.cluster, _ = c.redis.(*redis.ClusterClient)
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.main = c.newLane(opts.String())
	return c
}

// Options returns the client's options, with defaults applied.
func (c *Client) Options() Options { return c.opts }

// Redis returns the underlying client, for tools. Its commands bypass the pipelines and breakers.
func (c *Client) Redis() redis.UniversalClient { return c.redis }

// Close fails the calls that are waiting, and disconnects.
func (c *Client) Close() error {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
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
// [Options.MaxWait], or when ctx ends.
func (c *Client) Do(ctx context.Context, calls ...*Call) {
	if next := c.next.Load(); next != nil {
		next.Do(ctx, calls...)
		return
	}
	deadline := time.Now().Add(c.opts.MaxWait())
	for _, call := range calls {
		call.Sent = false
	}
	moving := c.attempt(ctx, deadline, calls)
	for pause := firstReshardingPause; len(moving) > 0 && pause <= min(lastReshardingPause, time.Until(deadline)/2); pause *= 2 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		moving = c.attempt(ctx, deadline, moving)
	}
	for _, call := range calls {
		if err, failed := errors.AsType[*Error](call.Err); failed {
			c.observer.Failed(err.Cause)
		}
	}
}

// attempt gives each call to its lane and waits for them. It returns those whose keys are moving.
func (c *Client) attempt(ctx context.Context, deadline time.Time, calls []*Call) (moving []*Call) {
	b := newBatch(calls)
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	for i := range b.jobs {
		c.lane(calls[i].Keys[0]).submit(ctx, &b.jobs[i])
	}
	select {
	case <-b.done:
	case <-timer.C:
	case <-ctx.Done():
	case <-c.ctx.Done():
	}
	for i, call := range calls {
		if err := b.jobs[i].collect(call); err != nil && err.Cause == CauseResharding {
			moving = append(moving, call)
		}
	}
	return moving
}

type unobserved struct{}

func (unobserved) Called(string)           {}
func (unobserved) RoundTrip(time.Duration) {}
func (unobserved) Failed(Cause)            {}
func (unobserved) Changed(string, *Error)  {}
