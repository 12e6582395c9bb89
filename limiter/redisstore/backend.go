// Package redisstore keeps counters in Redis, so that many processes hold one limit. [Open] returns such
// a store. [New] returns the [Backend] inside it, for a fleet.Node with several policies and for tools.
//
// A script decides each request atomically. The exception is a request with several identities on a
// Cluster or behind a proxy, where they may live on different servers: those are charged in turn,
// and refunded if a later one refuses. That can briefly refuse another request wrongly, but admits
// none wrongly.
//
// Redis replicates asynchronously, so a failover loses whatever had not reached the new primary.
package redisstore

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
)

// Options configure a Backend.
type Options struct {
	// Prefix starts every key, to keep environments on one Redis apart. It must not contain braces.
	// By default it is DefaultPrefix.
	Prefix string

	// Now replaces Redis's clock, for tests and simulations.
	Now func() time.Time
}

// A Backend is a [fleet.Backend].
type Backend struct {
	client  *redisconn.Client
	sharded bool
	prefix  string
	now     func() time.Time

	generalOnly bool // for the test that compares lua/plain.lua with lua/general.lua
}

// New returns the backend in client's Redis. The caller still owns the client.
func New(client *redisconn.Client, opts Options) *Backend {
	if opts.Prefix == "" {
		opts.Prefix = DefaultPrefix
	}
	redis := client.Options()
	return &Backend{
		client:  client,
		sharded: redis.Sharded(),
		prefix:  redis.KeyPrefix(opts.Prefix, formatVersion),
		now:     opts.Now,
	}
}

// micros returns the time that scripts go by, or 0 for Redis's own.
func (b *Backend) micros() int64 {
	if b.now == nil {
		return 0
	}
	return b.now().UnixMicro()
}

// clock returns about the time that scripts go by.
func (b *Backend) clock() time.Time {
	if b.now == nil {
		return time.Now()
	}
	return b.now()
}

// Take implements [fleet.Backend].
func (b *Backend) Take(ctx context.Context, calls []*fleet.Call) (bool, error) {
	if len(calls) == 1 || !b.sharded {
		return b.takeAtOnce(ctx, time.Time{}, calls)
	}
	return b.takeInTurn(ctx, calls)
}

// takeAtOnce decides a request whose keys are all on one server. since is as in [redisconn.Call].
func (b *Backend) takeAtOnce(ctx context.Context, since time.Time, calls []*fleet.Call) (bool, error) {
	m := b.newMessage(take, nil, calls...)
	defer m.free()
	m.Since = since
	b.client.Do(ctx, &m.Call)
	return m.decode()
}

// takeInTurn charges a request to one identity after the other, and refunds them if one refuses or fails.
func (b *Backend) takeInTurn(ctx context.Context, calls []*fleet.Call) (allowed bool, failure error) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, b.client.Options().MaxWait())
	defer cancel()

	var others []*fleet.Call // to refund, or whose state is wanted for Retry-After
	allowed = true
	for _, group := range byIdentity(calls) {
		if !allowed && (failure != nil || !slices.ContainsFunc(group, punishes)) {
			others = append(others, group...)
			continue
		}
		fits, err := b.takeAtOnce(ctx, start, group)
		switch {
		case fits:
			others = append(others, group...)
		case allowed && slices.ContainsFunc(group, enforced): // the first refusal stands, whatever fails after it
			allowed = false
			failure = err
		}
	}
	if !allowed {
		b.Confirm(ctx, others)
	}
	return allowed, failure
}

// punishes reports whether a refusal costs the call's key something, so that it must be asked in any case.
func punishes(c *fleet.Call) bool { return c.Penalty || c.Ban > 0 }

func enforced(c *fleet.Call) bool { return !c.DryRun }

// byIdentity groups calls by their hash tag, in order of first appearance.
func byIdentity(calls []*fleet.Call) [][]*fleet.Call {
	var groups [][]*fleet.Call
	for _, c := range calls {
		i := slices.IndexFunc(groups, func(g []*fleet.Call) bool {
			return g[0].Key.Kind == c.Key.Kind && g[0].Key.Value == c.Key.Value
		})
		if i < 0 {
			groups = append(groups, []*fleet.Call{c})
		} else {
			groups[i] = append(groups[i], c)
		}
	}
	return groups
}

// Confirm implements [fleet.Backend].
func (b *Backend) Confirm(ctx context.Context, calls []*fleet.Call) {
	sent := make([]*message, len(calls))
	for i, c := range calls {
		what := confirmRefused
		if c.Admitted {
			what = confirmAdmitted
		} else if isSimpleFlush(c) {
			what = flush
		}
		sent[i] = b.newMessage(what, nil, c)
	}
	_ = b.send(ctx, sent...) // each call says whether it was answered
	for _, m := range sent {
		m.free()
	}
}

// send runs and decodes messages, which go to Redis together. It returns the first error.
func (b *Backend) send(ctx context.Context, sent ...*message) (first error) {
	calls := make([]*redisconn.Call, len(sent))
	for i, m := range sent {
		calls[i] = &m.Call
	}
	b.client.Do(ctx, calls...)
	for _, m := range sent {
		_, err := m.decode()
		first = cmp.Or(first, err)
	}
	return first
}

// Reconnects returns a number that grows whenever Redis may have restarted or been replaced.
func (b *Backend) Reconnects() int64 { return b.client.Reconnects() }

// Heartbeat implements [fleet.Backend].
func (b *Backend) Heartbeat(ctx context.Context, namespace, node string, ttl time.Duration) (fleet.Membership, error) {
	call := &redisconn.Call{
		Script: heartbeatScript,
		Keys:   []string{b.nodesKey(namespace), b.bansKey(namespace)},
		Args:   []string{node, strconv.FormatInt(ttl.Microseconds(), 10), strconv.FormatInt(b.micros(), 10)},
	}
	b.client.Do(ctx, call)
	if call.Err != nil {
		return fleet.Membership{}, call.Err
	}
	r := reader{rest: call.Reply}
	m := fleet.Membership{
		Nodes:   int(r.number()),
		Joined:  time.Duration(r.number()) * time.Microsecond,
		Now:     time.Duration(r.number()) * time.Microsecond,
		LastBan: r.number(),
	}
	return m, r.end()
}
