// Package ratelimit is the rate-limiting-go plugin. Its [Engine] plans the checks for a request, puts
// them to a store and words the decision as a verdict.
package ratelimit

import (
	"slices"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/ratelimit/config"
)

// Options give an [Engine] what it shares with others.
type Options struct {
	Store   func() limiter.Store // is asked for each decision
	Queues  *Queues
	Observe func(*Request)   // is shown each request as it ends; may be nil
	Settled func(Settlement) // is shown what each reply cost in each limit; may be nil
}

// An Engine is the [engine.Engine] of one config.
type Engine struct {
	Options
	cfg     *config.Config
	planner *Planner
	needs   facts.Needs
	headers *headerWriter
}

// NewEngine returns the engine for cfg.
func NewEngine(cfg *config.Config, opts Options) *Engine {
	e := &Engine{
		Options: opts,
		cfg:     cfg,
		planner: NewPlanner(cfg),
		headers: newHeaderWriter(cfg),
	}
	e.needs = e.planner.Needs()
	e.needs.Allow(engine.RefusalFacts...)
	e.needs.Allow(facts.Consumer...) // a refusal is counted by its consumer's watch: tag
	return e
}

// Needs implements [engine.Engine].
func (e *Engine) Needs() *facts.Needs { return &e.needs }

// Problems implements [engine.Engine].
func (e *Engine) Problems() error { return e.cfg.Scope.ConfigError(e.cfg.Problems) }

// Immediate implements [engine.Engine].
func (e *Engine) Immediate() bool {
	return e.cfg.Redis == nil && e.cfg.Throttling == nil && !slices.ContainsFunc(e.cfg.AllWindows(), delays)
}
