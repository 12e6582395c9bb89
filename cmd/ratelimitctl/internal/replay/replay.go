// Package replay runs logged requests through a proposed config. The plugin's own engine decides each
// one, with its counters in memory and on the log's clock.
//
// The result is that of one exact count across all nodes: the synchronous mode.
package replay

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/cmd/ratelimitctl/internal/konglog"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/expression"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/ratelimit/config"
)

// DefaultLookahead covers requests that take 20 seconds, at 10,000 a second.
const DefaultLookahead = 200_000

// progressStep records are read between calls of [Options.Progress].
const progressStep = 10_000

// Options say what to replay.
type Options struct {
	File    *kongfile.File
	Gateway *gateway.Gateway // of File
	Logs    []*konglog.Log

	// Lookahead is how many requests are held to put them in order. Kong logs a request when it
	// ends, and a limiter meets it when it starts.
	Lookahead int

	Progress func(records int) // may be nil
}

type replayer struct {
	Options
	plugins  map[*gateway.Instance]*plugin
	entities *entities
	timeline *timeline
	report   Report
}

// A plugin is one of the file's instances, with what the replay has seen of it.
type plugin struct {
	*gateway.Instance
	engine *ratelimit.Engine
	kept   keptFacts
	limits map[variant]*limit
	picked bool

	// reported says of each limit that has looked for its cost_header whether any logged reply had it.
	reported map[string]bool
}

func (p *plugin) settled(s ratelimit.Settlement) {
	if s.Basis == ratelimit.Reserve || s.Basis == ratelimit.Reported {
		p.reported[s.Key.Rule] = p.reported[s.Key.Rule] || s.Basis == ratelimit.Reported
	}
}

// Run replays the logs. Beyond the lookahead, its memory grows only with the number of clients.
func Run(ctx context.Context, opts Options) (*Report, error) {
	r, err := newReplayer(opts)
	if err != nil {
		return nil, err
	}
	for records := 1; ; records++ {
		record, err := konglog.Next(opts.Logs)
		if err != nil {
			return nil, err
		}
		if record == nil {
			break
		}
		r.add(record)
		err = r.timeline.run(ctx, opts.Lookahead)
		if err != nil {
			return nil, err
		}
		if records%progressStep == 0 && opts.Progress != nil {
			opts.Progress(records)
		}
	}
	err = r.timeline.run(ctx, -1)
	if err != nil {
		return nil, err
	}
	return r.finish()
}

func newReplayer(opts Options) (*replayer, error) {
	r := &replayer{
		Options:  opts,
		plugins:  map[*gateway.Instance]*plugin{},
		entities: newEntities(opts.File),
	}
	r.timeline = newTimeline(&r.report)
	options := ratelimit.Options{
		Store:  func() limiter.Store { return r.timeline },
		Queues: ratelimit.NewQueues(math.MaxInt32),
	}
	for i, in := range r.Gateway.Instances {
		err := r.admit(in)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", in.Where, err)
		}
		cfg := replayable(in.Config)
		cfg.Namespace = cmp.Or(cfg.Namespace, fmt.Sprint("\x00", i)) // the log's ids need not be the file's
		p := &plugin{Instance: in, limits: map[variant]*limit{}, reported: map[string]bool{}}
		options.Settled = p.settled
		p.engine = ratelimit.NewEngine(cfg, options)
		p.kept = keep(p.engine.Needs())
		r.plugins[in] = p
	}
	return r, nil
}

// admit says why a log cannot be replayed through an instance, if so.
func (r *replayer) admit(in *gateway.Instance) error {
	switch rival := r.Gateway.Rival(in); {
	case in.Scope.ConsumerGroup != "":
		return fmt.Errorf("the log does not say who is in the consumer group %s: "+
			"tag its consumers and use group_limits", in.Scope.ConsumerGroup)
	case in.Scope.Resource != "" && len(r.Gateway.Instances) > 1:
		return fmt.Errorf("the file does not say which requests %s applies to: "+
			"replay one resource at a time, on the log of its routes", in.Scope.Resource)
	case rival != nil:
		return fmt.Errorf("the instance on line %d applies to the same requests: "+
			"merge the two, or name their routes and services", rival.Line)
	case len(in.Config.Mistakes) > 0:
		mistake := in.Config.Mistakes[0]
		return fmt.Errorf("%s: %s; 'ratelimitctl check' shows where", mistake.Path, mistake.Message)
	}
	return in.RequireLimits()
}

// never is the condition of a limit that is left out.
var never = sync.OnceValue(func() *expression.Expression {
	condition, _ := expression.Compile(expression.Condition, "false")
	return condition
})

// replayable returns cfg without dry runs, since a replay asks whom its limits would refuse, and without
// the limits on LLM tokens, since a log has no bodies to count them in.
func replayable(cfg *config.Config) *config.Config {
	c := *cfg
	c.DryRun = false
	c.Limits = nil
	for _, original := range cfg.Limits {
		limit := *original
		limit.DryRun = false
		if countsTokens(&limit) {
			limit.OnReply = nil
			limit.Expressions = config.Expressions{Condition: never()}
		}
		c.Limits = append(c.Limits, &limit)
	}
	return &c
}

func countsTokens(limit *config.Limit) bool {
	return limit.OnReply != nil && limit.OnReply.Tokens != nil
}

// add puts a logged request on the timeline, if any instance applies to it.
func (r *replayer) add(record *konglog.Record) {
	if !record.ReachedPreauth() {
		r.report.Unreached++
		return
	}
	target := r.entities.of(record)
	preauth := r.visit(config.PreauthName, record, target)
	if preauth == nil && !record.ReachedLimiter() {
		r.report.Unreached++
		return
	}
	at := int64(math.Round(record.StartedAt))
	r.report.count(at, record.WasLimited())

	var first *visit
	if record.ReachedLimiter() {
		first = r.visit(config.Name, record, target)
	}
	if preauth != nil {
		preauth.next = first
		first = preauth
	}
	if first == nil {
		r.report.Unlimited++
		return
	}
	r.timeline.add(at, first)
}

// visit returns the request's visit to the instance of a plugin that Kong would pick, or nil.
func (r *replayer) visit(name string, record *konglog.Record, target gateway.Target) *visit {
	target = target.SeenBy(name)
	p := r.plugins[r.Gateway.Pick(name, target)]
	if p == nil {
		return nil
	}
	p.picked = true
	return &visit{
		Target: target,
		plugin: p,
		facts:  p.kept.pack(record),
		log:    record.Log,
		line:   int32(record.Line),
		took:   int32(record.Latencies.Request),
	}
}
