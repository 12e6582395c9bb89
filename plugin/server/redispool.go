package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/redis/go-redis/v9/logging"

	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/plugin/engine"
)

const (
	sweepInterval = 10 * time.Second

	// A client that no request has used for this many sweeps is closed. One whose user is busy is
	// given longer.
	idleSweeps = 30  // 5 minutes
	busySweeps = 360 // an hour
)

// A RedisUser is what a plugin builds on a client.
type RedisUser interface {
	// Busy reports whether closing now would lose something.
	Busy() bool

	// Close is called before the client is closed, and must return when ctx ends or Redis stops answering.
	Close(ctx context.Context) error
}

// A RedisTarget is a set of Redis options, prepared for looking up on every request.
type RedisTarget struct {
	opts redisconn.Options
	id   unique.Handle[string] // equal for equal options, and as quick to hash as a pointer
}

// NewRedisTarget returns the target for opts.
func NewRedisTarget(opts redisconn.Options) *RedisTarget {
	return &RedisTarget{opts, unique.Make(fmt.Sprintf("%#v", opts))}
}

// A RedisPool holds one client and one U for each distinct [RedisTarget] that is in use.
type RedisPool[U RedisUser] struct {
	open    func(*redisconn.Client) U
	metrics *redisMetrics
	members engine.IdleMap[unique.Handle[string], *member[U]]
	sweeps  atomic.Int64
}

type member[U RedisUser] struct {
	user     U
	client   *redisconn.Client
	observer *redisObserver
	openedAt time.Time
	usedAt   atomic.Int64 // in sweeps
}

// NewRedisPool returns an empty pool. open must do no I/O.
func NewRedisPool[U RedisUser](env *Env, open func(*redisconn.Client) U) *RedisPool[U] {
	quietGoRedis()
	p := &RedisPool[U]{open: open, metrics: newRedisMetrics(env)}
	env.Every(sweepInterval, func() {
		if err := p.sweep(); err != nil {
			env.Log.Warn("gave up on a Redis that is no longer used", "error", err)
		}
	})
	return p
}

// quietGoRedis stops go-redis from logging each failed dial. The observer logs an outage once.
var quietGoRedis = sync.OnceFunc(logging.Disable)

// Get returns the target's U. Ask again for each use: one that is left idle is closed.
func (p *RedisPool[U]) Get(t *RedisTarget) U {
	m := p.members.GetOrMake(t.id, func() *member[U] {
		m := &member[U]{observer: p.metrics.observe(t.opts.String()), openedAt: time.Now()}
		m.client = redisconn.New(t.opts, m.observer)
		m.user = p.open(m.client)
		return m
	})
	m.usedAt.Store(p.sweeps.Load())
	return m.user
}

// sweep closes the members that requests have stopped using.
func (p *RedisPool[U]) sweep() error {
	now := p.sweeps.Add(1)
	all := p.members.Values()
	retired := p.members.Sweep(func(m *member[U]) bool {
		if i := slices.IndexFunc(all, m.isReplacedBy); i >= 0 {
			m.client.HandOver(all[i].client)
			return false
		}
		unused := now - m.usedAt.Load()
		return unused < idleSweeps || unused < busySweeps && m.user.Busy()
	})
	for _, m := range p.members.Values() {
		m.observer.setDormant(now-m.usedAt.Load() >= idleSweeps)
	}
	return closeAll(context.Background(), retired)
}

// isReplacedBy reports whether next is a newer, working way to the data that m cannot reach, as after
// a change of password. What m counted meanwhile can then be delivered through next.
func (m *member[U]) isReplacedBy(next *member[U]) bool {
	old, current := m.client.Options(), next.client.Options()
	return next.openedAt.After(m.openedAt) && m.observer.isDown() && !next.observer.isDown() &&
		old.String() == current.String() && old.Database == current.Database &&
		old.Sharded() == current.Sharded() && slices.Equal(old.SentinelAddrs, current.SentinelAddrs)
}

// All returns every U in the pool.
func (p *RedisPool[U]) All() []U {
	var users []U
	for _, m := range p.members.Values() {
		users = append(users, m.user)
	}
	return users
}

// Close closes every U and its client.
func (p *RedisPool[U]) Close(ctx context.Context) error { return closeAll(ctx, p.members.Values()) }

// closeAll works on all members at once, so that a stalled Redis does not use up the others' time.
func closeAll[U RedisUser](ctx context.Context, members []*member[U]) error {
	errs := make([]error, len(members))
	var wg sync.WaitGroup
	for i, m := range members {
		wg.Go(func() {
			if err := m.user.Close(ctx); err != nil {
				errs[i] = fmt.Errorf("%s: %w", m.observer.name, err)
			}
			m.observer.setDormant(true)
			go func() { // this can wait for a dial, and shutdown must not
				m.client.Close()
				m.observer.close()
			}()
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}
