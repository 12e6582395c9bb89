package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"golang.org/x/time/rate"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/plugin/activity"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/server"
)

const (
	// A Redis that no request has counted in for between one and two intervals gets no more reports.
	publisherSweepInterval = time.Hour

	// farewellTime is how long Redis has to take a server's last report.
	farewellTime = 500 * time.Millisecond
)

// publishers tell each Redis what the limits that count in it have seen. The server's default Redis hears from
// it from the start, and also about the limits that count in memory.
type publishers struct {
	env    *server.Env
	losses *losses
	node   activity.Node
	ids    atomic.Value // an [activity.IDs], once a config has told

	byRedis      engine.IdleMap[unique.Handle[string], *publisher]
	defaultRedis *destination // nil if there is none
}

// A publisher has a connection of its own, so that no decision waits behind a report or shares its errors.
type publisher struct {
	*activity.Publisher
	destination *destination
	client      *redisconn.Client
}

// A destination is a Redis and a login. Configs that differ only in their timeouts have equal ids.
type destination struct {
	opts redisconn.Options
	id   unique.Handle[string]
}

func newDestination(opts redisconn.Options) *destination {
	opts.ConnectTimeout = 0
	opts.SendTimeout = 0
	opts.ReadTimeout = 0
	opts.PoolSize = 1
	return &destination{opts: opts, id: unique.Make(fmt.Sprintf("%#v", opts))}
}

func newPublishers(env *server.Env, redisURL string, losses *losses) (*publishers, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	all := &publishers{
		env:    env,
		losses: losses,
		node:   activity.Node{Host: host, Socket: env.Socket, Release: server.Version, Started: time.Now().UTC()},
	}
	if redisURL != "" {
		opts, err := fields.ParseRedisURL(redisURL)
		if err != nil {
			return nil, err
		}
		opts.Credentials = fields.DefaultRedisCredentials()
		all.defaultRedis = newDestination(opts)
		all.of(all.defaultRedis)
	}
	env.Every(publisherSweepInterval, all.sweep)
	return all, nil
}

// of returns a destination's publisher. Ask again for each use: one that is left idle is withdrawn.
func (all *publishers) of(d *destination) *publisher {
	return all.byRedis.GetOrMake(d.id, func() *publisher {
		client := redisconn.New(d.opts, nil)
		warning := rate.Sometimes{Interval: time.Hour}
		warn := func(err error) {
			if errors.Is(err, activity.ErrForbidden) { // the limits that use this Redis log any other trouble
				warning.Do(func() { all.env.Log.Warn("Redis refuses events; limiting goes on", "error", err) })
			}
		}
		board := activity.NewBoard(client, all.env.KeyPrefix)
		return &publisher{Publisher: activity.NewPublisher(board, all.describe, warn), destination: d, client: client}
	})
}

// observer returns what records the requests of a config.
func (all *publishers) observer(cfg *config.Config) func(*Request) {
	all.ids.Store(activity.StoredIDs)
	if cfg.Scope.DBLess {
		all.ids.Store(activity.DerivedIDs)
	}
	d := all.destinationOf(cfg.Redis)
	if d == nil {
		return func(*Request) {}
	}
	described := &activity.Config{Currencies: map[string]string{}}
	if cfg.Redis != nil {
		for _, limit := range cfg.Limits {
			described.Currencies[limit.Name] = limit.OnReply.Currency()
		}
	}
	return func(r *Request) { r.recordIn(all.of(d).Recorder, described) }
}

// listener returns what records the events of a store. redis is nil for the one in memory.
func (all *publishers) listener(redis *redisconn.Options) func(limiter.Event) {
	d := all.destinationOf(redis)
	if d == nil {
		return nil
	}
	return func(e limiter.Event) { all.of(d).OnEvent(e) }
}

func (all *publishers) destinationOf(redis *redisconn.Options) *destination {
	if redis == nil {
		return all.defaultRedis
	}
	return newDestination(*redis)
}

func (all *publishers) describe() activity.Node {
	node := all.node
	node.FrontEnd = all.env.FrontEnd()
	node.IDs, _ = all.ids.Load().(activity.IDs)
	node.UncheckedRequests = all.env.Unchecked()
	for _, hits := range all.losses.totals() {
		node.UncountedHits += hits
	}
	return node
}

func (all *publishers) sweep() {
	idle := all.byRedis.Sweep(func(p *publisher) bool { return p.destination == all.defaultRedis })
	end(context.Background(), idle, (*activity.Publisher).Withdraw)
}

// stop tells each Redis that the server has stopped.
func (all *publishers) stop(ctx context.Context) {
	end(ctx, all.byRedis.Values(), (*activity.Publisher).Stop)
}

func end(ctx context.Context, list []*publisher, farewell func(*activity.Publisher, context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, farewellTime)
	defer cancel()
	var wg sync.WaitGroup
	for _, p := range list {
		wg.Go(func() {
			_ = farewell(p.Publisher, ctx) // without it, the node shows as silent
			go p.client.Close()            // this can wait for a dial
		})
	}
	wg.Wait()
}

// recordIn tells a recorder of a request that has ended.
func (r *Request) recordIn(recorder *activity.Recorder, cfg *activity.Config) {
	if r.Outcome == Usage || r.Outcome == Abandoned || r.Outcome == Failed {
		return
	}
	request := activity.Request{Config: cfg, Checks: r.Plan.Checks, WithoutRedis: r.Outcome == Unavailable}
	if r.Decided {
		request.Windows = r.Decision.Windows
		request.WithoutRedis = r.Decision.Source == limiter.Fallback
	}
	if r.Outcome == Limited || r.Outcome == Forbidden || r.Outcome == Unavailable {
		r.describeRefusal(&request)
	}
	recorder.Record(&request)
}

func (r *Request) describeRefusal(request *activity.Request) {
	refusal := &request.Refusal
	refusal.Reason = string(r.Outcome)
	refusal.RequestID = r.Facts.Get(facts.RequestID)
	check := 0
	if s := r.Refuser; s != nil {
		check = s.Check
		refusal.Rule = r.Plan.Checks[check].Key.Rule
		refusal.Window = seconds(s.Size)
		refusal.Limit = s.Capacity()
		refusal.Used = s.Used
		if s.Ban > 0 {
			refusal.Reason = activity.Banned
		}
	}
	if check < len(r.Plan.Checks) {
		refusal.Client = activity.ClientOf(r.Plan.Checks[check].Key)
		request.RefusedName = r.Plan.Checks[check].Name
	}
}
