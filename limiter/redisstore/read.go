package redisstore

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/internal/counter"
	"rate-limiting-go/limiter/redisconn"
)

type (
	// Usage is what one key has used.
	Usage = limiter.Usage
	// WindowUsage is what it has used of one window.
	WindowUsage = limiter.WindowUsage
	// Period is one term of a window.
	Period = limiter.Period
)

// batchSize calls go to Redis together.
const batchSize = 256

// clockScript tells the time on the server that holds its key. Some proxies refuse a bare TIME.
var clockScript = redisconn.NewScript("clock",
	`local time = redis.call('TIME') return struct.pack('>d', time[1] * 1000 + math.floor(time[2] / 1000))`)

func (b *Backend) timeAt(ctx context.Context, name string) (int64, error) {
	if b.now != nil {
		return b.now().UnixMilli(), nil
	}
	call := &redisconn.Call{Script: clockScript, Keys: []string{name}}
	b.client.Do(ctx, call)
	return (&reader{rest: call.Reply}).number(), call.Err
}

// A page is some keys, and their names in Redis.
type page struct {
	keys   []limiter.Key
	names  []string
	wanted span
}

// read returns what Redis holds for the keys of a page, advanced to its time, which it also returns.
func (b *Backend) read(ctx context.Context, p page) (stored []storedKey, now int64, err error) {
	if len(p.keys) == 0 {
		return nil, 0, nil
	}
	pipe := b.client.Redis().Pipeline() // on a Cluster it follows a key that has moved
	hashes := make([]*redis.StringSliceCmd, len(p.names))
	for i, name := range p.names {
		hashes[i] = redis.NewStringSliceCmd(ctx, "hgetall", name)
		_ = pipe.Process(ctx, hashes[i]) // it only queues the command
	}
	_, failure := pipe.Exec(ctx)
	if failure != nil && !redis.HasErrorPrefix(failure, "WRONGTYPE") {
		return nil, 0, failure
	}
	now, err = b.timeAt(ctx, p.names[0])
	if err != nil {
		return nil, 0, err
	}

	stored = make([]storedKey, len(hashes))
	for i, reply := range hashes {
		if err := reply.Err(); err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") { // another program's key
			return nil, 0, err
		}
		stored[i].key = p.keys[i]
		stored[i].decode(reply.Val(), p.wanted)
	}
	if err := b.readLogs(ctx, stored); err != nil {
		return nil, 0, err
	}
	for i := range stored {
		stored[i].advance(now)
	}
	return stored, now, nil
}

// readLogs fills in the sliding logs of some keys. Only the script can count those.
func (b *Backend) readLogs(ctx context.Context, stored []storedKey) error {
	var calls []*fleet.Call
	var logs []*counter.Counter
	for i := range stored {
		for j := range stored[i].counters {
			if c := &stored[i].counters[j]; c.Algorithm == limiter.SlidingLog {
				call := &fleet.Call{Key: stored[i].key, Cost: 1, Counters: []fleet.Counter{{Window: c.Window}}}
				calls = append(calls, call)
				logs = append(logs, c)
			}
		}
	}
	for batch := range slices.Chunk(calls, batchSize) {
		if err := b.askEach(ctx, batch); err != nil {
			return err
		}
	}
	for i, c := range calls {
		*logs[i] = c.Answer(nil)[0]
	}
	return nil
}

// askEach runs each call as a request of its own, all in one pipeline.
func (b *Backend) askEach(ctx context.Context, calls []*fleet.Call) error {
	sent := make([]*message, len(calls))
	for i, c := range calls {
		sent[i] = b.newMessage(take, nil, c)
		defer sent[i].free()
	}
	return b.send(ctx, sent...)
}

func (b *Backend) readKey(ctx context.Context, key limiter.Key) (*storedKey, int64, error) {
	stored, now, err := b.read(ctx, page{keys: []limiter.Key{key}, names: []string{b.hashKey(key)}})
	if err != nil {
		return nil, 0, err
	}
	return &stored[0], now, nil
}

// Usage implements [limiter.Admin].
func (b *Backend) Usage(ctx context.Context, key limiter.Key) (Usage, error) {
	usages, err := b.Usages(ctx, []limiter.Key{key})
	if err != nil {
		return Usage{}, err
	}
	return usages[0], nil
}

// Usages is Usage for several keys, which it reads together.
func (b *Backend) Usages(ctx context.Context, keys []limiter.Key) ([]Usage, error) {
	p := page{keys: keys}
	for _, key := range keys {
		p.names = append(p.names, b.hashKey(key))
	}
	stored, now, err := b.read(ctx, p)
	if err != nil {
		return nil, err
	}
	usages := make([]Usage, len(stored))
	for i := range stored {
		journal, err := stored[i].journal()
		stored[i].damaged = stored[i].damaged || err != nil
		stored[i].usage(&usages[i], now)
		usages[i].Grants = journal.Grants(stored[i].counters)
	}
	return usages, nil
}

// Inspect is Peek for one more request to all of a key's counters, by the limits that were last applied
// to them. A key that has no counters gives a decision without windows.
func (b *Backend) Inspect(ctx context.Context, key limiter.Key) (limiter.Decision, error) {
	stored, now, err := b.readKey(ctx, key)
	if err != nil {
		return limiter.Decision{}, err
	}
	return stored.counters.Inspect(limiter.Remote, now), nil
}

// Peek returns what a check's request would be told now, without using any quota.
func (b *Backend) Peek(ctx context.Context, check limiter.Check) (d limiter.Decision, err error) {
	if err := check.Validate(); err != nil {
		return d, err
	}
	c := callFor(&check)
	for i := range c.Counters {
		c.Counters[i].Applies = true
	}
	if _, err := b.takeAtOnce(ctx, time.Time{}, []*fleet.Call{c}); err != nil {
		return d, err
	}
	now := c.Now.Milliseconds()
	counter.Begin(&d, false, limiter.Remote, now)
	c.Answer(nil).Describe(&d, 0, &check, now, counter.Result{})
	d.Allowed = d.RetryAfter == 0
	return d, nil
}

// callFor returns a call that reads the counters and the ban of a check. Its sequence number 0 counts
// as seen before, so it changes nothing.
func callFor(check *limiter.Check) *fleet.Call {
	c := &fleet.Call{Key: check.Key, Cost: counter.Needs(check), Name: counter.NameOf(check)}
	for i, w := range check.Windows {
		c.Counters = append(c.Counters, fleet.Counter{
			Window:   w,
			Calendar: counter.CalendarOf(check, w),
			Overage:  counter.OverageOf(check, i),
		})
	}
	return c
}
