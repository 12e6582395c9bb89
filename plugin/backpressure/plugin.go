// Package backpressure is the backpressure-go plugin, which protects a slow or failing upstream. The
// access phase admits a request with a permit or sheds it. The log phase returns the permit and learns
// from what the upstream did.
package backpressure

import (
	"context"
	"log/slog"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/concurrency/fairshare"
	"rate-limiting-go/limiter/concurrency/permits"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/server"
)

// Plugin returns the plugin.
func Plugin() server.Plugin {
	return server.Plugin{
		Name:          Name,
		Priority:      890, // after this project's rate limiter and Kong's own, so that their refusals take no permit
		Phases:        []string{"access", "log"},
		Schema:        Schema.KongJSON(),
		MetricsPrefix: "backpressure_",
		Start:         start,
	}
}

// A namespace that has had no request for between one and two intervals is forgotten.
const namespaceSweepInterval = time.Hour

// A runtime holds the permits and what is known of each upstream, so that they outlive the instances.
type runtime struct {
	log       *slog.Logger
	redisURL  string
	local     *permits.Table
	shared    *server.RedisPool[*permits.Table]
	upstreams engine.IdleMap[string, *upstream] // by namespace
	metrics   *metrics
}

func start(env *server.Env) (server.Runtime, error) {
	redisURL, err := fields.DefaultRedisURL()
	if err != nil {
		return nil, err
	}
	rt := &runtime{log: env.Log, redisURL: redisURL}
	rt.metrics = newMetrics(env, rt)
	opts := permits.Options{
		MaxKeys: env.MaxKeys,
		Waiting: fairshare.New(env.MaxHeld),
		Expired: func(key limiter.Key) { rt.metrics.expired.WithLabelValues(key.Namespace).Inc() },
	}
	rt.local = permits.New(nil, opts)
	rt.shared = server.NewRedisPool(env, func(client *redisconn.Client) *permits.Table {
		return permits.New(permits.NewRedis(client, env.KeyPrefix), opts)
	})
	env.Every(namespaceSweepInterval, func() {
		for _, u := range rt.upstreams.Sweep(nil) {
			rt.metrics.forget(u.namespace)
		}
	})
	return rt, nil
}

// closeTime is how long Redis has to take back the permits. Any that it misses expire by themselves.
const closeTime = 1500 * time.Millisecond

func (rt *runtime) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, closeTime)
	defer cancel()
	return rt.shared.Close(ctx)
}

func (rt *runtime) tables() []*permits.Table { return append(rt.shared.All(), rt.local) }

// An instance is the [engine.Engine] of one config.
type instance struct {
	*runtime
	cfg   *Config
	needs facts.Needs
	names *identity.Names
	redis *server.RedisTarget // nil for strategy local
}

// NewEngine implements [server.Runtime].
func (rt *runtime) NewEngine(raw []byte) (engine.Engine, error) {
	v, err := Schema.Decode(raw)
	if err != nil {
		return nil, err
	}
	cfg, err := Resolve(v, rt.redisURL)
	if err != nil {
		return nil, err
	}
	in := &instance{runtime: rt, cfg: cfg, names: identity.NewNames(cfg.Scope, cfg.Namespace)}
	in.needs.Reply = replyFacts
	in.needs.Require(identity.Facts(&cfg.Identity)...)
	in.needs.Allow(identity.FallbackFacts...)
	in.needs.Allow(engine.RefusalFacts...)
	for _, lane := range cfg.Lanes {
		if len(lane.Groups) > 0 {
			in.needs.Require(facts.Consumer...)
		}
		if len(lane.Routes) > 0 {
			in.needs.Require(facts.RouteID, facts.RouteName)
		}
	}
	if cfg.Redis != nil {
		in.redis = server.NewRedisTarget(*cfg.Redis)
	}
	return in, nil
}

// Needs implements [engine.Engine].
func (in *instance) Needs() *facts.Needs { return &in.needs }

// Problems implements [engine.Engine].
func (in *instance) Problems() error { return in.cfg.Scope.ConfigError(in.cfg.Problems) }

// Immediate implements [engine.Engine].
func (in *instance) Immediate() bool { return false }

// MaxWait implements [engine.Engine].
func (in *instance) MaxWait() time.Duration {
	if in.cfg.Redis == nil {
		return 0
	}
	return in.cfg.Redis.MaxWait()
}

func (in *instance) table() *permits.Table {
	if in.redis == nil {
		return in.local
	}
	return in.shared.Get(in.redis)
}

func (in *instance) upstream(namespace string) *upstream {
	return in.upstreams.GetOrMake(namespace, func() *upstream {
		in.metrics.introduce(namespace, in.cfg.Priority)
		return newUpstream(namespace, in.cfg, in.log)
	})
}
