package redisconn

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxPipelines are in flight to one server at once. Calls that arrive meanwhile share the next,
	// so the busier the server, the less each call costs it.
	maxPipelines = 2

	maxPipelineCalls = 256
	maxQueuedCalls   = 16384
)

// A lane carries the calls for one server.
type lane struct {
	client *Client
	server string
	jobs   chan *job
	breaker
}

func (c *Client) newLane(server string) *lane {
	l := &lane{client: c, server: server, jobs: make(chan *job, maxQueuedCalls)}
	for range c.opts.PoolSize {
		c.workers.Go(l.send)
	}
	return l
}

// submit queues a job, unless it is bound to fail.
func (l *lane) submit(ctx context.Context, j *job) {
	switch outage := l.outage.Load(); {
	case outage != nil:
		j.refuse(outage)
	case ctx.Err() != nil:
		j.refuse(errTimeout)
	default:
		select {
		case l.jobs <- j:
		default:
			j.refuse(errBacklog)
		}
	}
}

func (l *lane) send() {
	var jobs []*job
	for {
		select {
		case <-l.client.ctx.Done():
			return
		case first := <-l.jobs:
			jobs = l.gather(first, jobs[:0])
		}
		sentAt := time.Now()
		l.run(jobs, l.client.opts.MaxWait())
		for _, j := range jobs {
			if j.err != nil && j.err.Cause.isOutage() {
				l.blame(j.keys[0]).trip(j.err, j.keys[0], sentAt)
			}
			j.end(finished)
		}
		clear(jobs)
	}
}

// blame returns the lane that a failed call counts against. A Cluster's first calls all take the
// main lane, and one bad shard among them must not shut out the keys of the others.
func (l *lane) blame(key string) *lane {
	if l == l.client.main {
		return l.client.lane(key)
	}
	return l
}

// gather claims j and the jobs queued behind it.
func (l *lane) gather(j *job, jobs []*job) []*job {
	for {
		if j.claim() {
			if outage := l.outage.Load(); outage != nil {
				j.refuse(outage)
			} else if jobs = append(jobs, j); len(jobs) == maxPipelineCalls {
				return jobs
			}
		}
		select {
		case j = <-l.jobs:
		default:
			return jobs
		}
	}
}

// run sends jobs as one pipeline and gives each its reply or error. Routine failures get another
// try: there are enough to use up each open connection and then a new one.
func (l *lane) run(jobs []*job, timeout time.Duration) {
	if len(jobs) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(l.client.ctx, timeout)
	defer cancel()
	withSource := false
	for tries := maxPipelines + 1; tries > 0 && len(jobs) > 0; tries-- {
		l.pipeline(ctx, jobs, withSource)
		var again []*job
		for _, j := range jobs {
			if j.err != nil && j.err.Cause.mayBeRoutine() {
				again, withSource = append(again, j), true
			}
		}
		jobs = again
	}
}

func (l *lane) pipeline(ctx context.Context, jobs []*job, withSource bool) {
	c := l.client
	pipe := c.redis.Pipeline()
	cmds := make([]*redis.Cmd, len(jobs))
	for i, j := range jobs {
		cmds[i] = pipe.Do(ctx, j.command(withSource)...)
		cmds[i].SetFirstKeyPos(3)
	}
	start := time.Now()
	_, _ = pipe.Exec(ctx) // each command has its own error
	c.observer.RoundTrip(time.Since(start))

	for i, j := range jobs {
		reply, err := cmds[i].Text()
		j.reply, j.err = reply, classify(err, c.cluster != nil)
		if err == nil || j.err.Cause != causeNoScript {
			c.observer.Called(j.script.name)
		}
	}
}
