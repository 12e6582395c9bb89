package ratelimit

import (
	"context"
	"log/slog"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/keytable"
	"rate-limiting-go/limiter/memory"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/server"
)

// Plugin returns the plugin. It has no log phase, which would cost every request a second event.
func Plugin() server.Plugin {
	return server.Plugin{
		Name:          config.Name,
		Priority:      910, // the place of rate-limiting-advanced, after authentication
		Phases:        []string{"access"},
		Schema:        config.Schema.KongJSON(),
		MetricsPrefix: "rate_limiting_",
		Start:         start,
	}
}

// keySweepInterval is how often expired keys are dropped.
const keySweepInterval = 30 * time.Second

// A runtime holds the counters and queues, so that they outlive the instances.
type runtime struct {
	log      *slog.Logger
	redisURL string
	local    limiter.Store
	nodes    *server.RedisPool[node]
	queues   *Queues
	metrics  *metrics
	losses   *losses
	activity *publishers
}

type node struct{ *fleet.Node }

func (n node) Busy() bool {
	for _, s := range n.Stats() {
		if s.Unsynced > 0 {
			return true
		}
	}
	return false
}

func start(env *server.Env) (server.Runtime, error) {
	redisURL, err := fields.DefaultRedisURL()
	if err != nil {
		return nil, err
	}
	keys := keytable.New(env.MaxKeys)
	env.Every(keySweepInterval, keys.Sweep)
	losses := newLosses(env, keys)
	activity, err := newPublishers(env, redisURL, losses)
	if err != nil {
		return nil, err
	}
	rt := &runtime{activity: activity, losses: losses, log: env.Log, redisURL: redisURL, queues: NewQueues(env.MaxHeld)}
	rt.local = memory.New(memory.Options{Keys: keys, OnEvent: rt.eventListener(nil)})
	rt.nodes = server.NewRedisPool(env, func(client *redisconn.Client) node {
		backend := redisstore.New(client, redisstore.Options{Prefix: env.KeyPrefix})
		return node{fleet.NewNode(backend, fleet.Options{
			Keys:      keys,
			OnEvent:   rt.eventListener(new(client.Options())),
			Uncounted: losses.add,
			Restored:  losses.addRestored,
		})}
	})
	rt.metrics = newMetrics(env, &collector{keys: keys, nodes: rt.nodes, queues: rt.queues, losses: losses})
	return rt, nil
}

// eventListener returns what hears of the thresholds and bans of one Redis, or with nil of local counting.
func (rt *runtime) eventListener(redis *redisconn.Options) func(limiter.Event) {
	publish := rt.activity.listener(redis)
	return func(event limiter.Event) {
		if event.Kind == limiter.BanStarted {
			rt.metrics.bans.WithLabelValues(event.Key.Namespace).Inc()
		}
		if publish != nil {
			publish(event)
		}
	}
}

func (rt *runtime) Close(ctx context.Context) error {
	defer rt.losses.report(0)
	defer rt.activity.stop(ctx)
	return rt.nodes.Close(ctx)
}

// NewEngine implements [server.Runtime].
func (rt *runtime) NewEngine(raw []byte) (engine.Engine, error) {
	cfg, err := config.Parse(raw, rt.redisURL)
	if err != nil {
		return nil, err
	}
	store := func() limiter.Store { return rt.local }
	if cfg.Redis != nil {
		redis := server.NewRedisTarget(*cfg.Redis)
		store = func() limiter.Store { return rt.nodes.Get(redis).Store(cfg.Policy) }
	}
	record := rt.activity.observer(cfg)
	warnings := newWarnings(rt.log)
	return NewEngine(cfg, Options{
		Store:   store,
		Queues:  rt.queues,
		Settled: rt.metrics.settle,
		Observe: func(r *Request) {
			rt.metrics.count(r)
			record(r)
			warnings.observe(r)
		},
	}), nil
}
