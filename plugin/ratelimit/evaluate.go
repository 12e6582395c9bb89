package ratelimit

import (
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/expression"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit/config"
)

// A Failure is an expression that failed or gave null, so that its limit went by the static field.
type Failure struct {
	Limit *config.Limit
	Field string // of expressions
	Err   error  // it holds nothing from the request
}

func (p planning) noteFailure(limit *config.Limit, field string, err error) {
	p.Failures = append(p.Failures, Failure{Limit: limit, Field: field, Err: err})
}

// meetsCondition reports whether a limit's expression lets it apply. One that fails does, so that no client
// escapes a limit by making it fail. A request for usage_path stands for all of its caller's requests.
func (p planning) meetsCondition(limit *config.Limit) bool {
	condition := limit.Expressions.Condition
	if condition == nil || p.Usage && !condition.OnlyReadsCaller() {
		return true
	}
	holds, err := condition.Holds(p.req)
	if err != nil {
		p.noteFailure(limit, "condition", err)
		return true
	}
	return holds
}

// evaluateKey returns the identity that a limit's expression gives the request, if any.
func (p planning) evaluateKey(limit *config.Limit) (who identity.Identity, ok bool) {
	e := limit.Expressions.CustomKey
	if e == nil {
		return who, false
	}
	key, err := e.Key(p.req)
	if err != nil {
		p.noteFailure(limit, "custom_key", err)
		return who, false
	}
	return identity.OfCustomKey(key, e.Hashed()), true
}

// evaluateLimits returns a limit's windows with the numbers that its expressions give.
func (p planning) evaluateLimits(limit *config.Limit) []limiter.Window {
	if len(limit.Expressions.Limit) == 0 {
		return limit.Windows
	}
	windows := p.copyOf(limit.Windows)
	for i, e := range limit.Expressions.Limit {
		if e == nil {
			continue
		}
		n, err := e.Limit(p.req)
		if err == nil && !canHold(windows[i], n) {
			err = expression.ErrResult
		}
		if err != nil {
			p.noteFailure(limit, "limit", err)
			continue
		}
		windows[i].Limit = n
	}
	return windows
}

// evaluateCost returns what the request costs in a limit, which may be 0.
func (p planning) evaluateCost(limit *config.Limit) int64 {
	e := limit.Expressions.Cost
	if e == nil || p.Usage && !e.OnlyReadsCaller() {
		return limit.Cost
	}
	cost, err := e.Cost(p.req)
	if err != nil {
		p.noteFailure(limit, "cost", err)
		return limit.Cost
	}
	return cost
}
